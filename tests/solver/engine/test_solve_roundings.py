"""The stage `solve` in f32, where roundings decide how far it can go."""

import numpy as np
import pytest

from solver.engine.media import MEDIA, conduction, with_term
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations, the_error

SOURCE = "exp(-20 * (x - 0.3)^2) - 0.3 * y"


def steady(left, right=SOURCE, boundary=0, size=(256, 250), k=1, **keys):
    return {
        "grid": {"size": size, "spacing": "1 / nx", "origin": "hx / 2"},
        "precision": "f32",
        "fields": {"p": {"boundary": boundary}, "k": {"init": k, "boundary": "symmetric"}},
        "update": {"solve": f"{left} = {right}", "for": "p", **keys},
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


def in_f64(cpu, problem):
    return cpu.solve(problem | {"precision": "f64"}).arrays["p"]


def residual(run):
    return run.record["solves"][0]["residual"]


CONDUCTION = "dxb(2 / (1 / k + 1 / k[1, 0]) * dxf(p)) + dyb(2 / (1 / k + 1 / k[0, 1]) * dyf(p))"
BALL = f"if({MEDIA['ball']}, 1000, 1)"
AT_A_FLOOR = {
    "Poisson": steady("laplace(p)"),
    "insulated": steady("laplace(p)", f"{SOURCE} - mean({SOURCE})", "symmetric"),
    "a ball": steady(CONDUCTION, k=BALL),
    "a flow": steady(f"{CONDUCTION} - 20 * dxb(p)", k=BALL, size=[130, 121]),
    "a factor of the columns": steady("laplace((1 + 9 * x) * p)", boundary={"value": 0}),
    "a cylinder": steady("dxx(p) + dx(p) / x + dyy(p)", boundary={"all": 0, "xmin": "symmetric"}),
}


@pytest.mark.parametrize("kind", AT_A_FLOOR)
def test_a_field_that_has_settled_ends_a_solve_at_its_floor(cpu, kind):
    expected, result = in_f64(cpu, AT_A_FLOOR[kind]), cpu.solve(AT_A_FLOOR[kind])
    assert residual(result) > 1e-4 and iterations(result) <= 25
    assert np.abs(result.arrays["p"] - expected).max() < 3e-4 * np.abs(expected).max()


@pytest.mark.parametrize("kind", AT_A_FLOOR)
def test_a_tolerance_that_is_given_must_be_met(cpu, kind):
    """BiCGSTAB knows a floor as soon as conjugate gradients do."""
    problem = AT_A_FLOOR[kind] | {
        "update": AT_A_FLOOR[kind]["update"] | {"tolerance": 1e-4, "at_most": 40}
    }
    message = the_error(cpu.start(problem, status=1))
    assert "has stalled" in message and "Leave `tolerance` out" in message


def test_the_floor_that_a_message_names_can_be_met(cpu):
    """The guess has a smaller residual than the solution has."""
    problem = steady(CONDUCTION, "1e-2", 300, k=BALL, tolerance=1e-7)
    problem["fields"]["p"]["init"] = 300
    floor = the_error(cpu.start(problem, status=1)).split("of about ")[1].split()[0]
    problem["update"]["tolerance"] = 1.5 * float(floor)
    assert 0.5 * float(floor) < residual(cpu.solve(problem))


def test_a_solve_that_is_cut_short_at_its_floor_asks_for_more_iterations(cpu):
    message = the_error(cpu.start(steady("laplace(p)", 1, at_most=5), status=1))
    assert "raise `at_most`" in message and "f64" not in message


def test_a_field_that_roundings_keep_moving_fails(cpu):
    problem = steady("laplace(p)", 1, {"xmin": 0, "xmax": "symmetric"}, [3000])
    assert "`p` does not settle. Use `precision: f64`" in the_error(cpu.start(problem, status=1))


@pytest.mark.parametrize(
    "k", [1, "if(abs(abs(y - 0.5) - 0.2) < 0.05, 1e-5, 1)"], ids=["uniform", "layers"]
)
def test_an_offset_leaves_the_differences_right(cpu, k):
    walls = {"x": "symmetric", "ymin": {"value": 300}, "ymax": {"value": 301}}
    problem = steady(CONDUCTION, 0, walls, k=k)
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"], in_f64(cpu, problem), 0, 0.01)


def test_the_value_in_an_obstacle_does_not_pass_for_a_floor(cpu):
    """The stencil is not definite, so the solve is slow."""

    def solved(fill):
        left = "dxb(k * k[1, 0] * dxf(p)) + dyb(k * k[0, 1] * dyf(p)) + 200 * k * p"
        is_free = "(x - 0.47)^2 + (y - 0.52)^2 > 0.0225"
        problem = steady(left, "k", size=[40, 40], k=is_free)
        problem["fields"]["p"]["init"] = f"if({is_free}, 0, {fill})"
        return cpu.solve(problem)

    assert solved(-9999).record["solves"] == solved(0).record["solves"]


def test_a_field_that_blows_up_does_not_pass_for_one_at_a_floor(cpu):
    walls = {"all": "symmetric", "xmax": 0}
    problem = steady("laplace(p) - 30 * dxb(p)", "exp(-80 * (x - 0.8)^2)", walls, [256, 64])
    message = the_error(cpu.start(problem, status=1))
    assert "of about" not in message and "not symmetric" in message


@pytest.mark.parametrize("unit", [1e-24, 1e33])
@pytest.mark.parametrize("left", ["laplace(p)", "laplace(p) - 20 * dxb(p)"])
def test_a_field_may_lie_near_an_end_of_the_range(cpu, left, unit):
    expected, found = (cpu.solve(steady(left, own)).arrays["p"] for own in (1, unit))
    np.testing.assert_allclose(found / unit, expected, 0, 3e-4 * np.abs(expected).max())


def through_grains(speed, jump, **keys):
    """One cycle of pairs makes its residual thousands of times larger."""
    grains = f"if(sin(0.12 * i) * sin(0.14 * j) > 0.3, {jump}, 1)"
    left, walls = f"{CONDUCTION} - {speed} * nx * k * dxb(p)", {"xmin": 1, "xmax": 0, "y": 2}
    return steady(left, 0, walls, [150, 130], grains, **keys)


@pytest.mark.parametrize("keys", [{}, {"tolerance": 1e-4}], ids=str)
@pytest.mark.parametrize(("speed", "jump"), [(1, 1000), (6, 30), (6, 1000)])
def test_a_guess_that_is_good_stays_so(cpu, speed, jump, keys):
    problem = through_grains(speed, jump, **keys)
    expected, result = in_f64(cpu, problem), cpu.solve(problem | {"steps": 6})
    assert result.record["solves"][0]["most_iterations"] <= 10
    np.testing.assert_allclose(result.arrays["p"], expected, 0, 2e-3)


def test_a_cycle_that_magnifies_is_given_up_at_once(cpu):
    assert iterations(cpu.solve(through_grains(6, 1000) | {"precision": "f64"})) <= 8


@pytest.mark.parametrize("kind", AT_A_FLOOR)
def test_ranks_change_no_bit(cpu, kind):
    problem = AT_A_FLOOR[kind] | {"steps": 2}
    assert_same_solve(cpu.solve(problem, ranks=3), cpu.solve(problem))


def test_a_run_resumes_with_the_same_bytes(cpu):
    problem = AT_A_FLOOR["a flow"]
    expected = cpu.solve(problem | {"steps": 3})
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)


def test_the_kernels_change_no_bit(cpu, gpu):
    problem = with_term(conduction("(i - 9)^2 + (j - 6)^2 < 16", [19, 13]), "- 3 * dxb(p)") | {
        "precision": "f32"
    }
    del problem["update"]["tolerance"]
    expected = cpu.solve(problem)
    assert residual(expected) > 1e-4
    assert_same_solve(gpu.solve(problem), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", AT_A_FLOOR)
def test_a_gpu_changes_no_bit(cpu, gpu, kind):
    problem = AT_A_FLOOR[kind] | {"steps": 2}
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))
