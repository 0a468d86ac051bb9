"""The stage `solve` in f64, where the grid or the jumps put the residual's floor above 1e-8."""

import numpy as np
import pytest

from solver.engine.media import MEDIA, conduction, with_term
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations, the_error


def plain(left, right, size, boundary=0):
    return {
        "grid": {"size": size, "spacing": "1 / nx", "origin": "hx / 2"},
        "fields": {"p": {"boundary": boundary}},
        "update": {"solve": f"{left} = {right}", "for": "p"},
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


def ball(term="", size=(130, 121), jump=3e6):
    problem = with_term(conduction(MEDIA["ball"], list(size)), term)
    problem["fields"]["r"]["init"] = f"if({MEDIA['ball']}, {1 / jump}, 1)"
    del problem["update"]["tolerance"]
    return problem


def with_tolerance(problem, tolerance):
    return problem | {"update": problem["update"] | {"tolerance": tolerance}}


def residual(run):
    return run.record["solves"][0]["residual"]


def places(nodes):
    return (np.arange(nodes) + 0.5) / nodes


HELD = "if(i == 9, p, {} * laplace(p))"
# Each with a problem that has the same solution to five digits, and no such floor.
AT_A_FLOOR = {
    "a ball": (ball(), with_tolerance(ball(jump=1e6), 1e-6)),
    "a flow": (ball("- 20 * dxb(p)"), with_tolerance(ball("- 20 * dxb(p)", jump=1e6), 1e-6)),
    "rows of two scales": tuple(
        plain(HELD.format(scale), "(i == 9) * (1 + y)", [24, 19]) for scale in ("1e9", "hx^2")
    ),
    "a weak shift": (
        plain("p - 1e5 * laplace(p)", "1 + x", [90, 81], "symmetric"),
        plain("p", 1.5, [90, 81], "symmetric"),
    ),
}
RODS = {
    "walls": plain("laplace(p)", "1 + x", [40009]),
    "jumps": plain("dxb(if(abs(x - 0.45) < 0.15, 1000, 1) * dxf(p))", "1 + x", [10007]),
    "insulated": plain("laplace(p)", "x^2 - mean(x^2)", [300007], "symmetric"),
}
ALL = {kind: both[0] for kind, both in AT_A_FLOOR.items()} | RODS


@pytest.mark.parametrize("kind", AT_A_FLOOR)
def test_a_solve_with_no_tolerance_ends_at_its_floor(cpu, kind):
    result, expected = (cpu.solve(problem) for problem in AT_A_FLOOR[kind])
    assert residual(result) > 1e-8 and iterations(result) <= 30
    largest = np.abs(expected.arrays["p"]).max()
    np.testing.assert_allclose(result.arrays["p"], expected.arrays["p"], 0, 1e-5 * largest)


@pytest.mark.parametrize("kind", ALL)
def test_a_tolerance_that_is_given_must_be_met(cpu, kind):
    message = the_error(cpu.start(with_tolerance(ALL[kind], 1e-8), status=1))
    assert "has stalled" in message and "roundings of f64" in message


def test_a_floor_below_the_default_changes_nothing(cpu):
    problem = ball(jump=1000)
    assert_same_solve(cpu.solve(problem), cpu.solve(with_tolerance(problem, 1e-8)))


@pytest.mark.slow
def test_jumps_of_1000_take_no_more_iterations_at_their_floor(cpu):
    result = cpu.solve(ball(size=[2001, 2001], jump=1000))
    assert residual(result) > 1e-8 and iterations(result) <= 14


@pytest.mark.parametrize("nodes", [10007, 40009, 300007, 1000003])
@pytest.mark.parametrize("boundary", [0, "symmetric", "periodic"])
def test_a_rod_of_any_length_has_its_eigenfunction(cpu, boundary, nodes):
    """Two differences of a sine are that sine times this."""
    angle = "pi * (i + 1) / (nx + 1)" if boundary == 0 else "2 * pi * x + pi / 2"
    angles = np.pi * (np.arange(nodes) + 1) / (nodes + 1)
    angles = angles if boundary == 0 else 2 * np.pi * places(nodes) + np.pi / 2
    step = np.pi / (nodes + 1) if boundary == 0 else 2 * np.pi / nodes
    eigenvalue = -((2 * nodes * np.sin(step / 2)) ** 2)
    result = cpu.solve(plain("laplace(p)", f"sin({angle})", [nodes], boundary))
    np.testing.assert_allclose(result.arrays["p"] * eigenvalue, np.sin(angles), 0, 1e-6)
    assert iterations(result) <= (10 if nodes < 20000 else 14)


@pytest.mark.parametrize("nodes", [61, 10007, 300007])
def test_a_rod_with_jumps_takes_few_iterations(cpu, nodes):
    metal = np.flatnonzero(abs(places(nodes) - 0.45) < 0.15)
    k = f"if(i >= {metal[0]} and i <= {metal[-1]}, 1000, 1)"
    result = cpu.solve(plain(f"dxb({k} * dxf(p))", "x^2 - 0.3", [nodes]))
    # The flux grows by the source at each node, and its first value lets `p` end at 0 again.
    resistances = np.ones(nodes + 1)
    resistances[metal + 1] = 1e-3
    fluxes = np.append(0, np.cumsum(places(nodes) ** 2 - 0.3)) / nodes
    fluxes -= np.average(fluxes, weights=resistances)
    expected = np.cumsum(fluxes * resistances)[:-1] / nodes
    np.testing.assert_allclose(result.arrays["p"], expected, 0, 1e-6 * np.abs(expected).max())
    assert iterations(result) <= 10


def test_a_field_that_roundings_keep_moving_fails(cpu):
    problem = plain("p - 1e10 * laplace(p)", "1 + x", [90, 81], "symmetric")
    assert "the shift that fixes `p`" in the_error(cpu.start(problem, status=1))


@pytest.mark.parametrize("kind", ALL)
def test_ranks_change_no_bit(cpu, kind):
    problem = ALL[kind] | {"steps": 2}
    assert_same_solve(cpu.solve(problem, ranks=3), cpu.solve(problem))


def test_a_run_resumes_with_the_same_bytes(cpu):
    expected = cpu.solve(ALL["a flow"] | {"steps": 3})
    cpu.start(ALL["a flow"], "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(ALL["a flow"] | {"steps": 3}, "--resume", ranks=2), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ALL)
def test_a_gpu_changes_no_bit(cpu, gpu, kind):
    problem = ALL[kind] | {"steps": 2}
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))
