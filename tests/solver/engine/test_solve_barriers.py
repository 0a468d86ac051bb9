"""The stage `solve` where tiny coefficients all but close a region off."""

import numpy as np
import pytest

from solver.engine.media import BETWEEN_WALLS, conduction, with_term
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations


def between_walls(k, faces="2 * k * k{0} / (k + k{0})", rest="= 0"):
    problem = conduction("0", list(np.shape(k)))
    steps = zip("xyz", np.eye(np.ndim(k), dtype=int).tolist(), strict=False)
    left = " + ".join(f"d{axis}b({faces.format(step)} * d{axis}f(p))" for axis, step in steps)
    problem["grid"]["spacing"] = 1
    problem["fields"] = {
        "p": {"boundary": BETWEEN_WALLS},
        "k": {"init": k, "boundary": "symmetric"},
    }
    problem["update"]["solve"] = f"{left} {rest}"
    return problem


def two_barriers(kind, size, tiny):
    """They lie across x."""
    index = np.arange(size[0])
    x = index / size[0]
    depth = {
        "sheets": np.isin(index, [size[0] // 3, size[0] - 5]),
        "layers": (abs(x - 0.3) < 0.06) | (abs(x - 0.7) < 0.12),
        "smooth": np.exp(-(((x - 0.3) / 0.05) ** 2)) + np.exp(-(((x - 0.7) / 0.09) ** 2)),
    }[kind]
    return between_walls((np.ones(size).T * tiny**depth).T)


def in_series(problem):
    """The exact solution, from the resistance between each node and the wall at 0."""
    r = 1 / problem["fields"]["k"]["init"]
    faces = np.concatenate([r[:1] / 2, (r[:-1] + r[1:]) / 2, r[-1:]])
    left = np.cumsum(faces[::-1], axis=0)[::-1]
    return left[1:] / left[0]


KINDS = ["sheets", "layers", "smooth"]


@pytest.mark.parametrize("size", [[24], [375], [118, 8], [40, 29], [47, 12, 13]], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_a_region_between_two_barriers_finds_its_level(cpu, kind, size):
    problem = two_barriers(kind, size, 1e-11)
    result = cpu.solve(problem)
    assert iterations(result) <= 20
    np.testing.assert_allclose(result.arrays["p"], in_series(problem), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("f64", 1e-5), ("f32", 1e-4)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_looser_tolerance_makes_barriers_of_larger_weights(cpu, kind, precision, tolerance):
    problem = two_barriers(kind, [137, 20], 1e-6) | {"precision": precision}
    problem["update"]["tolerance"] = tolerance
    p = cpu.solve(problem).arrays["p"]
    np.testing.assert_allclose(p, in_series(problem), rtol=0, atol=0.01)


def test_a_penalty_holds_no_region_but_its_own(cpu):
    problem = two_barriers("smooth", [118, 8], 1e-11)
    problem = with_term(problem, "- 1e6 * (i == 0) * (p - 1)")
    np.testing.assert_allclose(
        cpu.solve(problem).arrays["p"], in_series(problem), rtol=0, atol=1e-4
    )


def test_a_solve_that_roundings_stop_names_the_tiny_coefficients(cpu):
    k = np.where(np.arange(300) % 7 < 2, 1e-14, 1)
    assert "make them 0" in cpu.start(between_walls(k), status=1).stderr


def test_grains_behind_barriers_take_the_value_of_their_surroundings(cpu):
    """No residual shows it if they stay at 0."""
    k = np.ones((60, 41))
    k[9:20, 9:20] = k[39:50, 19:30] = 1e-11
    k[11:18, 11:18] = k[41:48, 21:28] = 1
    p = cpu.solve(between_walls(k)).arrays["p"]
    assert p[20, 14] < p[14, 14] < p[8, 14] and p[50, 24] < p[44, 24] < p[38, 24]


def slow_flow():
    """It runs into barriers, so it is not conserved."""
    k = np.where(np.random.default_rng(1).random([300, 12]) > 0.5, 1, 1e-10)
    return between_walls(k, "k * k{0}", "- 1e-4 * k * k[-1, 0] * dxb(p) = 0")


def at_one(problem):
    """With that value at both walls, so that it is the solution everywhere."""
    problem["fields"]["p"]["boundary"] = {"all": "symmetric", "x": 1}
    return problem


def test_a_slow_flow_through_barriers_reaches_every_pocket(cpu):
    np.testing.assert_allclose(cpu.solve(at_one(slow_flow())).arrays["p"], 1, rtol=0, atol=0.01)


def test_pockets_that_cannot_be_solved_end_the_run(cpu):
    """Pairs would meet the tolerance, and leave them as they were."""
    assert "all but close a region off" in cpu.start(slow_flow(), status=1).stderr


LEAST = "min(k, k[1, 0], k[-1, 0], k[0, 1], k[0, -1])"
TERMS = {
    "flow": "- 0.5 * (abs(j - 30) > 25) * dxb(p)",
    "tensor": f"+ 0.3 * (dx({LEAST} * dy(p)) + dy({LEAST} * dx(p)))",
    "diagonals": " ".join(
        f"+ 0.25 * min(k, k[{a}, {b}]) * (p[{a}, {b}] - p)" for a in (-1, 1) for b in (-1, 1)
    ),
}


def shell(kind, inner=10):
    """With no `inner` radius it is a solid body, and closes nothing off."""
    radius = np.hypot(*(np.indices([70, 61]) - 30))
    k = np.where((radius >= inner) & (radius < 15), 1e-10, 1)
    return at_one(between_walls(k, rest=f"{TERMS[kind]} = 0"))


@pytest.mark.parametrize("inner", [10, 0])
@pytest.mark.parametrize("kind", TERMS)
def test_other_stencils_reach_into_a_shell_too(cpu, kind, inner):
    result = cpu.solve(shell(kind, inner))
    assert iterations(result) <= 20
    np.testing.assert_allclose(result.arrays["p"], 1, rtol=0, atol=1e-3)


@pytest.mark.parametrize("inner", [10, 0])
@pytest.mark.parametrize("kind", TERMS)
def test_a_run_with_a_shell_resumes_on_other_ranks_with_the_same_bytes(cpu, kind, inner):
    problem = shell(kind, inner)
    problem["update"] = ["p' = random(1)", problem["update"]]
    expected = cpu.solve(problem | {"steps": 3})
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=4), expected)


def test_a_lone_conductor_finds_its_level_with_diagonals(cpu):
    k = np.where(np.hypot(*(np.indices([82, 119]) - 45)) < 15, 1e9, 1)
    problem = between_walls(k, rest=f"{TERMS['diagonals']} = 0")
    left = problem["update"]["solve"].split("=")[0]
    problem["update"]["solve"] = f"{left} = {left.replace('p', 'e')}"
    exact = np.sin(np.indices(k.shape).sum(axis=0) / 30)
    problem["fields"]["e"] = {"init": exact, "boundary": BETWEEN_WALLS}
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"], exact, rtol=0, atol=1e-3)


def test_an_antireflect_wall_does_not_stop_the_search(cpu):
    """The flow leaves weights below 0 along it."""
    problem = shell("flow")
    problem["fields"]["p"]["boundary"] = {"all": 1, "xmin": "antireflect"}
    p = cpu.solve(problem).arrays["p"]
    around = abs(np.hypot(*(np.indices(p.shape) - 30)) - 16) < 1
    assert p[30, 30] == pytest.approx(p[around].mean(), abs=0.02)


def posts(term, boundary=0, spacing=1):
    """They close nothing off."""
    k = np.where((np.indices([100, 91]) % 20 < 6).all(axis=0), 1e-10, 1)
    problem = between_walls(k, rest=f"{term} = 0")
    left = problem["update"]["solve"].split("=")[0]
    problem["update"]["solve"] = f"{left} = {left.replace('(p)', '(e)')}"
    problem["grid"]["spacing"] = spacing
    problem["fields"]["p"]["boundary"] = boundary
    problem["fields"]["e"] = {"init": "sin(i / 16) * cos(j / 14)", "boundary": boundary}
    return problem


BILINEAR = "+ (hx^2 + hy^2) / 6 * dxb(dyb(min(k, k[1, 0], k[0, 1], k[1, 1]) * dxf(dyf(p))))"
UNSEARCHABLE = {
    "weights below 0": posts(BILINEAR, spacing=[1, 2]),
    "an axis that diagonals carry": posts(BILINEAR, spacing=[1, 1.414]),
    "a singular flow": posts(f"- 0.5 * {LEAST} * dxb(p)", "symmetric"),
}


@pytest.mark.parametrize("kind", UNSEARCHABLE)
def test_a_stencil_that_is_no_random_walk_is_not_taken_to_have_pockets(cpu, kind):
    result = cpu.solve(UNSEARCHABLE[kind])
    assert iterations(result) <= 20
    exact = np.outer(np.sin(np.arange(100) / 16), np.cos(np.arange(91) / 14))
    assert np.ptp(result.arrays["p"] - exact) < 1e-4


@pytest.mark.parametrize("kind", TERMS)
def test_a_solid_body_is_no_pocket(cpu, kind):
    problem = shell(kind, 0)
    problem["update"]["at_most"] = 1
    assert "close a region off" not in cpu.start(problem, status=1).stderr


@pytest.mark.gpu
@pytest.mark.parametrize("kind", UNSEARCHABLE)
def test_a_gpu_searches_no_more_than_a_cpu(cpu, gpu, kind):
    assert_same_solve(gpu.solve(UNSEARCHABLE[kind]), cpu.solve(UNSEARCHABLE[kind]))


@pytest.mark.gpu
@pytest.mark.parametrize("inner", [10, 0])
@pytest.mark.parametrize("kind", TERMS)
def test_a_gpu_finds_the_same_pockets(cpu, gpu, kind, inner):
    assert_same_solve(gpu.solve(shell(kind, inner)), cpu.solve(shell(kind, inner)))


def test_weights_that_f32_hardly_holds_are_left_out(cpu):
    k = np.where(np.random.default_rng(1).random([120, 131]) < 0.4, 1000.0, 1)
    problem = between_walls(k)
    problem["update"]["solve"] = (
        "dxb(k * if(mod(i, 6) == 3, 1e-46, 1) * dxf(p))"
        " + dyb(k * if(mod(j, 6) == 0, 1e-46, 1) * dyf(p)) = 0"
    )
    assert iterations(cpu.solve(problem)) <= 20


def with_shift(size, shift):
    return with_term(two_barriers("smooth", size, 1e-11), f"- {shift} * p")


@pytest.mark.parametrize("shift", [0, 1e-9, 1e-4])
def test_ranks_change_no_bit(cpu, shift):
    problem = with_shift([300, 211], shift)
    assert_same_solve(cpu.solve(problem, "--split", "2x2", ranks=4), cpu.solve(problem))


@pytest.mark.parametrize("shift", [1e-9, 1e-4])
@pytest.mark.parametrize(
    "size", [[47, 9], pytest.param([97, 74, 101], marks=pytest.mark.gpu)], ids=str
)
def test_a_gpu_changes_no_bit(cpu, gpu, size, shift):
    problem = with_shift(size, shift)
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))
