"""The stage `solve` where a small residual does not prove a small error."""

import numpy as np
import pytest

from solver.engine.media import MEDIA, conduction
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations, the_error

AT_ONE = {"all": "symmetric", "x": 1}


def flat(left, boundary=AT_ONE, k=0, size=(70, 61), **keys):
    """With no source, its solution is 1 everywhere."""
    around = "periodic" if boundary == "periodic" else "symmetric"
    return {
        "grid": {"size": size, "spacing": 1},
        "fields": {"p": {"boundary": boundary}, "k": {"init": k, "boundary": around}},
        "update": {"solve": f"{left} = 0", "for": "p", **keys},
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


def spring(speed, **keys):
    """The flow leaves the middle on both sides, so the walls hardly act on it."""
    return flat(f"laplace(p) - {speed} * if(i < nx / 2, -dxf(p), dxb(p))", **keys)


def membrane(weight, **keys):
    """It is one face thick, and a flow passes it by."""
    faces = [f"if(k == k{step}, 1, {weight})" for step in ([1, 0], [0, 1])]
    left = "dxb({} * dxf(p)) + dyb({} * dyf(p)) - 0.5 * (abs(j - 30) > 25) * dxb(p)"
    return flat(left.format(*faces), k="(i - 30)^2 + (j - 30)^2 < 150", **keys)


def confirming(run):
    return run.record["solves"][0]["confirming_iterations"]


MENDED = {"a spring": spring(0.8), "a membrane": membrane(1e-8)}
LOST = {
    "a spring": (spring(2), "leaves a region on all sides"),
    "an inlet": (
        flat("laplace(p) - dxb(p)", {"all": "symmetric", "xmax": 1}),
        "enters through an insulated wall",
    ),
    "a flux with no wall": (
        flat(
            "laplace(p) - dxb(k * p) - sin(2 * pi * i / nx)", "periodic", "2 + sin(2 * pi * i / nx)"
        ),
        "leaves the total of `p` free",
    ),
    "a membrane": (membrane(1e-12), "make them 0"),
    "f32": (spring(2) | {"precision": "f32"}, "precision: f64"),
}


@pytest.mark.parametrize("kind", MENDED)
def test_a_region_that_the_tolerance_misses_is_solved_further(cpu, kind):
    result = cpu.solve(MENDED[kind])
    np.testing.assert_allclose(result.arrays["p"], 1, rtol=0, atol=1e-3)
    assert iterations(result) <= 20 and result.record["solves"][0]["residual"] <= 1e-8


@pytest.mark.parametrize("kind", LOST)
def test_a_region_that_no_residual_shows_ends_the_run(cpu, kind):
    problem, cause = LOST[kind]
    message = the_error(cpu.start(problem, status=1))
    assert "cannot be confirmed: the residual is" in message and cause in message


@pytest.mark.parametrize("weight", [5e-9, 2e-9, 1e-12])
def test_a_level_that_f32_swallows_ends_the_run(cpu, weight):
    """A solve stops once what the membrane lets through is lost beside the other fluxes."""
    faces = [f"if(k == k{step}, 1, {weight})" for step in ([1, 0], [0, 1])]
    left = "dxb({} * dxf(@)) + dyb({} * dyf(@))".format(*faces)
    problem = flat(left.replace("@", "p"), k="(i - 30)^2 + (j - 30)^2 < 150") | {"precision": "f32"}
    exact = 1 + np.outer(*(np.sin(np.pi * np.arange(1, n + 1) / (n + 1)) for n in (70, 61)))
    problem["fields"]["e"] = {"init": exact, "boundary": AT_ONE}
    problem["update"]["solve"] += f" + {left.replace('@', 'e')}"
    message = the_error(cpu.start(problem, status=1))
    assert "cannot be confirmed" in message and "precision: f64" in message


def test_ranks_fail_alike(cpu):
    failures = (cpu.start(spring(2), ranks=ranks, status=1) for ranks in (1, 3))
    one, three = (the_error(failure).splitlines()[:3] for failure in failures)
    assert one == three


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_a_field_that_passes_is_left_as_it_is(cpu, precision):
    """The second guess is given up far short of the tolerance."""
    problem = flat("laplace(p) - dxb(p)") | {"precision": precision}
    result = cpu.solve(problem)
    assert confirming(result) > 0
    p = np.pad(result.arrays["p"].astype(float) - 1, [(1, 1), (0, 0)])
    p = np.pad(p, [(0, 0), (1, 1)], "edge")
    residual = 2 * p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 5 * p[1:-1, 1:-1]
    reported = result.record["solves"][0]["residual"]
    assert np.linalg.norm(residual) / np.sqrt(5 * 61) == pytest.approx(reported, rel=0.1)


def test_a_plain_flow_is_confirmed_in_about_the_iterations_of_its_solve(cpu):
    result = cpu.solve(flat("laplace(p) - dxb(p)"))
    assert 0 < confirming(result) < 1.5 * iterations(result)


def test_at_most_does_not_bound_the_confirmation(cpu):
    expected = cpu.solve(spring(0.8))
    assert confirming(expected) > iterations(expected)
    assert_same_solve(cpu.solve(spring(0.8, at_most=iterations(expected))), expected)


SURE = {
    "Poisson": flat("laplace(p)"),
    "jumps": conduction(MEDIA["chequerboard"], [70, 61]),
    "an implicit step in a flow": flat("laplace(p) - dxb(p) - 0.1 * (p - 1)"),
    "turned off": spring(2, confirm=False),
    "a rough tolerance": spring(2, tolerance=0.1),
}


@pytest.mark.parametrize("kind", SURE)
def test_most_solves_pay_for_no_confirmation(cpu, kind):
    assert confirming(cpu.solve(SURE[kind])) == 0


def closed_pore(term):
    radius = np.hypot(*(np.indices([70, 61]) - 30))
    left = f"dxb(k * k[1, 0] * dxf(p)) + dyb(k * k[0, 1] * dyf(p)) {term}"
    return flat(left, k=1.0 * ((radius < 8) | (radius > 12))), radius


FLOW = "- 0.5 * k * k[-1, 0] * dxb(p)"
DIAGONAL = " + 0.2 * k * k[1, 1] * (p[1, 1] - p)"


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("term", [FLOW, FLOW + DIAGONAL], ids=["a flow", "a diagonal"])
def test_any_level_is_right_in_a_pore_that_obstacles_close(cpu, term, precision):
    problem, radius = closed_pore(term)
    result = cpu.solve(problem | {"precision": precision})
    p = result.arrays["p"]
    assert confirming(result) > 0 and np.ptp(p[radius < 8]) < 0.01
    assert not p[(radius >= 8) & (radius <= 12)].any()
    np.testing.assert_allclose(p[radius > 12], 1, rtol=0, atol=0.01)


FLUX = "- dxb(0.01 * k * k[1, 0] * p)"


def test_a_flux_leaves_other_shapes_than_a_constant_free_in_a_pore(cpu):
    problem, radius = closed_pore(FLUX)
    result = cpu.solve(problem)
    problem["fields"]["k"]["init"] = 1.0 * (radius > 12)
    solid = cpu.solve(problem).arrays["p"]
    assert confirming(result) > 0
    np.testing.assert_allclose(result.arrays["p"][radius > 12], solid[radius > 12], rtol=1e-5)


def test_an_obstacle_does_not_hide_a_region_that_is_not_closed(cpu):
    problem, _ = closed_pore(f"- 3 * k * k[-1, 0] * dxb(p) {DIAGONAL}")
    problem["fields"]["p"]["boundary"] = {"all": "symmetric", "xmax": 1}
    assert "cannot be confirmed" in the_error(cpu.start(problem, status=1))


def test_a_channel_that_comes_back_does_not_hide_one_that_does_not(cpu):
    left = "dxb(k * k[1, 0] * dxf(p)) + dyb(k * k[0, 1] * dyf(p))"
    left += " - 3 * (j > 30) * k[-1, 0] * dxb(p) - k * (i == nx - 1) * (p - 1)"
    problem = flat(left, "symmetric", "j != 30")
    assert "cannot be confirmed" in the_error(cpu.start(problem, status=1))


def test_a_field_that_obstacles_alone_drive_is_solved_further_too(cpu):
    problem = spring(0.8, boundary="symmetric", k="i > 0 and i < nx - 1")
    problem["fields"]["p"]["init"] = "i == 0 or i == nx - 1"
    problem["update"]["solve"] = f"k * ({problem['update']['solve'].replace('=', ') =')}"
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"], 1, rtol=0, atol=3e-3)


def test_a_good_guess_leaves_the_second_no_slow_levels(cpu):
    """From the second step on, the solve itself is done before its pace can be judged."""
    faces = [f"2 * k * k{step} / (k + k{step})" for step in ([1, 0], [0, 1])]
    left = "dxb({} * dxf(p)) + dyb({} * dyf(p)) - 6 * k * dxb(p)".format(*faces)
    grains = "if(sin(0.12 * i) * sin(0.14 * j) > 0.3, 1000, 1)"
    problem = flat(left, {"xmin": 1, "xmax": 0, "y": 2}, grains, [92, 87])
    assert confirming(cpu.solve(problem | {"steps": 3})) < 3 * 25


def test_polar_coordinates_are_confirmed_in_f32(cpu):
    """The floor of the residual lies far higher at the second guess."""
    walls = {"xmin": "symmetric", "xmax": {"value": 0}, "y": "periodic"}
    problem = flat("dxx(p) + dx(p) / x + dyy(p) / x^2 + 4", walls) | {"precision": "f32"}
    problem["grid"] = {"size": [64, 64], "spacing": "1 / nx", "origin": "hx / 2"}
    p, radius = cpu.solve(problem | {"steps": 5}).arrays["p"], (np.arange(64) + 0.5) / 64
    np.testing.assert_allclose(p[:, 0], 1 - radius**2, rtol=0, atol=1e-3)


def singular():
    return flat("laplace(p - k) - 0.3 * dxb(p - k)", "periodic", "sin(2 * pi * i / nx)")


def test_a_singular_flow_is_confirmed_with_a_mean_of_0(cpu):
    result = cpu.solve(singular())
    exact = np.outer(np.sin(2 * np.pi * np.arange(70) / 70), np.ones(61))
    assert confirming(result) > 0
    np.testing.assert_allclose(result.arrays["p"], exact, rtol=0, atol=1e-6)


CONFIRMED = MENDED | {
    "a pore": closed_pore(FLOW)[0],
    "f32": closed_pore(FLOW)[0] | {"precision": "f32"},
    "a diagonal": closed_pore(FLOW + DIAGONAL)[0],
    "a flux": closed_pore(FLUX)[0],
    "singular": singular(),
    "one axis": flat("laplace(p) - dxb(p)", size=[301]),
    "three axes": spring(0.8, size=[70, 13, 21]),
}


@pytest.mark.parametrize("kind", CONFIRMED)
def test_ranks_change_no_bit(cpu, kind):
    assert_same_solve(cpu.solve(CONFIRMED[kind], ranks=4), cpu.solve(CONFIRMED[kind]))


@pytest.mark.parametrize("kind", MENDED)
def test_a_run_resumes_with_the_same_bytes(cpu, kind):
    problem = MENDED[kind] | {"update": ["p' = random(1)", MENDED[kind]["update"]]}
    expected = cpu.solve(problem | {"steps": 3})
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)


@pytest.mark.parametrize(
    ("precision", "boundary"), [("f32", AT_ONE), ("f64", "symmetric")], ids=str
)
def test_the_kernels_change_no_bit(cpu, gpu, precision, boundary):
    left = f"dxb(k * k[1, 0] * dxf(p)) + dyb(k * k[0, 1] * dyf(p)) {FLOW}"
    left = left.replace("(p)", "(p - sin(i / 3) * (i > 0) * (i < 18))")
    problem = flat(left, boundary, k="max(abs(i - 9), abs(j - 5)) != 2", size=[19, 11])
    problem["precision"] = precision
    expected = cpu.solve(problem)
    assert confirming(expected) > 0
    assert_same_solve(gpu.solve(problem), expected)


def test_a_field_that_leaves_no_room_for_a_second_guess_is_taken_as_it_is(cpu, gpu):
    problem = flat("laplace(p) - dxb(p)", {"all": "symmetric", "x": 1e-28}, size=[19, 11])
    problem |= {"precision": "f32", "steps": 2}
    expected = cpu.solve(problem)
    assert confirming(expected) == 0
    assert_same_solve(gpu.solve(problem), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CONFIRMED)
def test_a_gpu_changes_no_bit(cpu, gpu, kind):
    assert_same_solve(gpu.solve(CONFIRMED[kind]), cpu.solve(CONFIRMED[kind]))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", LOST)
def test_a_gpu_fails_alike(cpu, gpu, kind):
    found, expected = (the_error(own.start(LOST[kind][0], status=1)) for own in (gpu, cpu))
    assert found == expected
