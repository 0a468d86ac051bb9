"""The stage `solve` with aggregates for coarse levels, among many obstacles."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from solver.engine.media import BETWEEN_WALLS, blocks, conduction, obstructed
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations


def porous(size, blocked, rest, boundary=BETWEEN_WALLS, width=2):
    """Grains among obstacles of one node. The `rest` of the equation follows its differences."""
    is_free = np.random.default_rng(2).random(size) > blocked
    problem = obstructed(blocks(size, width, 0.4, "harmonic"), is_free, boundary)
    problem["grid"] = {"size": size}
    problem["update"]["solve"] = problem["update"]["solve"].replace("= f", rest)
    if boundary == "periodic":
        for name in ("r", "free"):
            problem["fields"][name]["boundary"] = boundary
    return problem


def implicit_step(size, blocked, boundary="periodic"):
    problem = porous(size, blocked, "- 1e-3 * free * p = -1e-3 * free * p", boundary)
    problem["fields"]["p"]["init"] = np.random.default_rng(4).random(size)
    return problem


def direct_step(problem):
    """SciPy's result of that step on a periodic grid."""
    r, free, p = (problem["fields"][name]["init"] for name in ("r", "free", "p"))
    nodes, matrix = np.arange(p.size).reshape(p.shape), 1e-3 * sparse.eye_array(p.size)
    for axis in range(p.ndim):
        weights = free * np.roll(free, -1, axis) * 2 / (r + np.roll(r, -1, axis))
        eye = sparse.eye_array(p.size, format="csr")
        difference = eye[np.roll(nodes, -1, axis).ravel()] - eye
        matrix += difference.T @ sparse.diags_array(weights.ravel()) @ difference
    return spsolve(matrix.tocsc(), 1e-3 * p.ravel()).reshape(p.shape)


@pytest.mark.parametrize(
    ("size", "blocked"),
    [([3000], 0.05), ([301, 290], 0.25), ([301, 290], 0.38), ([2, 400], 0.1), ([41, 43, 38], 0.65)],
    ids=str,
)
def test_an_implicit_step_reaches_every_closed_pore(cpu, size, blocked):
    problem = implicit_step(size, blocked)
    result = cpu.solve(problem)
    assert iterations(result) <= 20
    np.testing.assert_allclose(result.arrays["p"], direct_step(problem), rtol=0, atol=1e-6)


@pytest.mark.parametrize("boundary", [0, "symmetric"])
@pytest.mark.parametrize(("blocked", "width"), [(0.1, 1), (0.25, 3), (0.36, 8), (0.5, 2)])
def test_grains_among_many_small_obstacles_take_twenty(cpu, blocked, width, boundary):
    assert iterations(cpu.solve(porous([300, 311], blocked, "= f", boundary, width))) <= 20


@pytest.mark.parametrize("spacing", [[1, 1000], [97, 1], [1, 30, 200]], ids=str)
def test_pores_in_flat_cells_take_twenty(cpu, spacing):
    problem = porous([172, 166] if len(spacing) == 2 else [35, 36, 37], 0.3, "= 0")
    problem["grid"]["spacing"] = spacing
    problem["update"]["tolerance"] = 1e-5
    assert iterations(cpu.solve(problem)) <= 20


def test_an_electrode_in_grains_and_pores_takes_twenty(cpu):
    problem, held = porous([200, 211], 0.35, "= 0"), "(x - 150)^2 + (y - 50)^2 < 400"
    left = problem["update"]["solve"].split("=")[0]
    problem["update"]["solve"] = f"if({held}, p, {left}) = if({held}, 5, 0)"
    assert iterations(cpu.solve(problem)) <= 20


@pytest.mark.parametrize("jump", [1e5, 1e9])
def test_far_higher_jumps_take_thirty(cpu, jump):
    problem = blocks([300, 311], 2, 0.45, "harmonic")
    problem["fields"]["r"]["init"] = np.where(problem["fields"]["r"]["init"] < 1, 1, jump)
    problem["fields"]["p"]["boundary"] = BETWEEN_WALLS
    problem["update"]["solve"] = problem["update"]["solve"].replace("1 + random(1)", "0")
    assert iterations(cpu.solve(problem)) <= 30


def test_links_that_miss_a_closed_region_give_way_to_aggregates(cpu):
    """Pairs would take 18 iterations. Each step starts with links again, as a resumed run does."""
    ring = "abs(max(abs(i - 13), abs(j - 8)) - 3) > 0.5"
    left = "dxb(m * m[1, 0] * k * dxf(p)) + dyb(m * m[0, 1] * k * dyf(p)) - 1e-3 * m * p"
    problem = conduction("0", [26, 26]) | {"grid": {"size": [26, 26]}}
    problem["fields"] = {
        "p": {},
        "k": {"init": "if(random(4) < 0.4, 1000, 1)", "boundary": "symmetric"},
        "m": {"init": ring, "boundary": "symmetric"},
    }
    problem["update"]["solve"] = f"{left} = -1e-3 * m * random(1) * (1 + step)"
    expected = cpu.solve(problem | {"steps": 3})
    assert expected.record["solves"][0]["most_iterations"] <= 12
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)


def in_one_material():
    """Pairs are tried for 40 iterations, and would not converge."""
    problem = porous([400, 411], 0.4, "- 1e-6 * free * p = -1e-6 * free * random(1)", "symmetric")
    problem["fields"]["r"]["init"] = 1
    return problem


def test_pores_in_one_material_get_aggregates_as_a_last_resort(cpu):
    assert 40 < iterations(cpu.solve(in_one_material())) <= 55


def test_aggregates_that_are_kept_for_later_steps_change_no_bit(cpu):
    problem = in_one_material()
    problem["update"]["solve"] += " * (1 + step)"
    expected = cpu.solve(problem | {"steps": 2})
    assert expected.record["solves"][0]["iterations"] > 2 * 40
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 2}, "--resume", ranks=2), expected)


def test_a_pore_whose_sources_do_not_balance_fails(cpu):
    problem = porous([60, 61], 0.38, "= free * (free[1, 0] + free[0, 1] > 0)")
    assert "obstacles close off" in cpu.start(problem, status=1).stderr


@pytest.mark.parametrize(
    ("size", "split"),
    [
        ([523, 517], "3x2"),
        ([6, 300], "6x1"),
        pytest.param([83, 79, 67], "1x2x3", marks=pytest.mark.slow),
        pytest.param([140_000], "5", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_ranks_change_no_bit(cpu, size, split):
    problem, ranks = implicit_step(size, 0.3), np.prod([int(n) for n in split.split("x")])
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=ranks), cpu.solve(problem))


def test_several_devices_on_each_rank_change_no_bit(cpu):
    problem = implicit_step([523, 517], 0.3, 0)
    found = cpu.solve(problem, "--devices", "cpu:3,cpu:1,cpu:2", ranks=2)
    assert_same_solve(found, cpu.solve(problem))


@pytest.mark.parametrize(
    ("size", "devices", "ranks"),
    [
        ([47, 52], "gpu0,gpu1,cpu", 1),
        pytest.param([17, 16, 19], "gpu0", 1, marks=pytest.mark.slow),
        pytest.param([701, 530], "gpu0", 1, marks=pytest.mark.gpu),
        pytest.param([701, 530], "gpu0,cpu", 2, marks=pytest.mark.gpu),
        pytest.param([97, 74, 101], "gpu0", 1, marks=pytest.mark.gpu),
        pytest.param([97, 74, 101], "gpu0", 3, marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_a_gpu_changes_no_bit(cpu, gpu, size, devices, ranks):
    problem = implicit_step(size, 0.3)
    problem["update"]["tolerance"] = 1e-3
    assert_same_solve(gpu.solve(problem, "--devices", devices, ranks=ranks), cpu.solve(problem))


@pytest.mark.parametrize("blocked", ["0.3", "0.3 * mod(step, 2)"])
def test_a_checkpoint_changes_no_bit_as_pores_come_and_go(cpu, blocked):
    problem = implicit_step([190, 201], 0)
    if "step" in blocked:
        problem["update"] = [f"free' = random(5) > {blocked}", problem["update"]]
    else:
        problem["fields"]["free"]["init"] = f"random(5) > {blocked}"
    expected = cpu.solve(problem | {"steps": 4})
    cpu.start(problem | {"steps": 2}, "--checkpoint-every", 2)
    assert_same_bytes(cpu.solve(problem | {"steps": 4}, "--resume", ranks=2), expected)
