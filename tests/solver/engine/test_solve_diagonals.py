"""The stage `solve` in grains, for stencils that read diagonal neighbours."""

import itertools

import numpy as np
import pytest

from solver.engine.media import MEANS, blocks, conduction, free_nodes, islands, with_term
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations
from solver.engine.systems import seeds, system


def box(problem, face=MEANS["harmonic"]):
    """Every neighbour conducts, and the further ones less."""
    offsets = itertools.product((-1, 0, 1), repeat=len(problem["grid"]["size"]))
    terms = (
        f"{4.0 ** -np.abs(offset).sum()} * {face.format(list(offset))} * (p{list(offset)} - p)"
        for offset in offsets
        if any(offset)
    )
    problem["update"]["solve"] = f"{' + '.join(terms)} = 1 + random(1)"
    return problem


def with_diagonals(kind, size):
    squares = conduction(islands(9, "xyz"[: len(size)]), size, "arithmetic")
    if kind == "tensor":
        return with_term(squares, "+ 0.5 * (dx(dy(p) / r) + dy(dx(p) / r))")
    if kind == "body":
        problem = box(squares, "free * free{0} * (1 / r + 1 / r{0})")
        problem["fields"]["free"] = {
            "init": 1.0 * free_nodes("body", size),
            "boundary": "symmetric",
        }
        problem["update"]["solve"] = problem["update"]["solve"].replace("1 + random(1)", "free")
        return problem
    problem = box(squares, MEANS["geometric"])
    if kind == "flow":
        return with_term(problem, "- 0.3 * hx * dxb(p)")
    if kind == "walls":
        walls = {"all": "reflect", "y": "periodic"}
        problem["fields"]["p"]["boundary"] = walls | {"xmin": {"value": 1}}
        problem["fields"]["r"]["boundary"] = walls
    return problem


KINDS = ["box", "tensor", "body", "flow", "walls"]


@pytest.mark.parametrize(
    "size", [[201, 211], pytest.param([41, 43, 39], marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("kind", KINDS)
def test_grains_take_twenty(cpu, kind, size):
    assert iterations(cpu.solve(with_diagonals(kind, size))) <= 20


@pytest.mark.parametrize("seed", seeds(6, 24))
def test_grains_agree_with_a_direct_solve_between_any_walls(cpu, seed):
    case = system(seed, [[70, 83], [17, 19, 16]][seed % 4 // 3], "box", has_grains=True)
    run = cpu.solve(case.problem)
    assert iterations(run) <= 25
    np.testing.assert_allclose(run.arrays["p"], case.direct(), rtol=0, atol=1e-5)


def in_flat_cells(size, width, walls, cross="k"):
    """Grains of a tilted tensor."""
    left = "dxb((k + k[1, 0]) / 2 * dxf(p)) + dyb((k + k[0, 1]) / 2 * dyf(p))"
    left += f" - 0.85 * (dx({cross} * dy(p)) + dy({cross} * dx(p)))"
    metal = 1 / blocks(size, width, 0.25, "arithmetic")["fields"]["r"]["init"]
    k = {"init": metal, "boundary": {"x": "symmetric", "y": walls}}
    return {
        "grid": {"size": size, "spacing": [90, 1]},
        "fields": {"p": {"boundary": {"x": 0, "y": walls}}, "k": k},
        "update": {
            "solve": f"{left} = random(1) - mean(random(1))",
            "for": "p",
            "tolerance": 1e-6,
        },
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


def test_a_tensor_whose_own_links_fail_is_solved_by_the_terms_of_its_axes(cpu):
    """Each step starts with pairs again, as a resumed run does."""
    problem = in_flat_cells([60, 41], 8, "periodic")
    problem["update"] = ["p' = 0", problem["update"]]
    expected = cpu.solve(problem | {"steps": 2})
    assert expected.record["solves"][0]["most_iterations"] in range(58, 100)
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 2}, "--resume", ranks=4), expected)


@pytest.mark.gpu
def test_a_gpu_drops_diagonals_as_a_cpu_does(cpu, gpu):
    problem = in_flat_cells([60, 41], 8, "periodic")
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))


def test_cross_terms_at_an_insulated_wall_are_named_and_the_advice_works(cpu):
    failed = cpu.start(in_flat_cells([80, 63], 1, "symmetric"), status=1)
    assert "Let its coefficient vanish at the nodes along that wall" in failed.stderr
    advised = in_flat_cells([80, 63], 1, "symmetric", "k * (j > 0 and j < ny - 1)")
    assert iterations(cpu.solve(advised)) <= 20


def test_a_strong_tilt_gives_up_lumped_weights_in_a_uniform_medium(cpu):
    """They would take over 70 iterations."""
    problem = conduction("0", [256, 256])
    problem["update"]["solve"] = "laplace(p) + 1.995 * dx(dy(p)) = 1 + random(1)"
    assert iterations(cpu.solve(problem)) in range(41, 51)


def test_a_tensor_is_solved_in_a_flow_that_slows_down(cpu):
    problem = with_term(with_diagonals("tensor", [60, 62]), "- dxb(20 * (2 - x) * p)")
    assert iterations(cpu.solve(problem)) <= 60


def test_a_wave_in_a_tensor_keeps_pairs(cpu):
    """Lumped, it looks like a flow. With links it takes 137 iterations."""
    left = "dxb((k + k[1, 0]) * dxf(p)) + dyb((k + k[0, 1]) * dyf(p))"
    equation = f"{left} + dx(k * dy(p)) + dy(k * dx(p)) + 0.15 * p = 1"
    k = {"init": "if(random(3) < 0.4, 30, 1)", "boundary": "symmetric"}
    problem = {
        "grid": {"size": [60, 62]},
        "fields": {"p": {"boundary": 0}, "k": k},
        "update": {"solve": equation, "for": "p"},
        "steps": 1,
    }
    assert iterations(cpu.solve(problem)) <= 70


def test_a_stencil_that_is_not_definite_is_still_solved(cpu):
    problem = conduction("0", [44, 46])
    problem["fields"]["r"]["init"] = "if(random(2) < 0.4, 1 / 30, 1)"
    problem = with_term(box(problem), "+ 30 * hx^2 * p")
    assert cpu.solve(problem).record["solves"][0]["residual"] <= 1e-8


def test_f32_takes_twenty(cpu):
    problem = with_diagonals("tensor", [101, 103]) | {"precision": "f32"}
    problem["update"]["tolerance"] = 0.05
    assert iterations(cpu.solve(problem)) <= 20


def past_pairs(size):
    """The iterations of a solve that has given up pairs, which get a shorter trial in two axes."""
    return range(5 if len(size) == 2 else 8, 21)


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_thin_periodic_axis_takes_twenty(cpu, nodes):
    problem = box(blocks([90, nodes, 93], 2, 0.4, "harmonic"))
    problem["fields"]["p"]["boundary"] = {"all": 0, "y": "periodic"}
    problem["fields"]["r"]["boundary"] = {"all": "symmetric", "y": "periodic"}
    assert iterations(cpu.solve(problem)) in range(8, 21)


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        *(pytest.param(kind, [37, 31], marks=pytest.mark.slow) for kind in ("walls", "flow")),
        *(
            pytest.param(kind, size, marks=pytest.mark.gpu)
            for kind in KINDS
            for size in ([201, 331], [41, 43, 71])
        ),
    ],
    ids=str,
)
def test_a_gpu_changes_no_bit(cpu, gpu, kind, size):
    problem = with_diagonals(kind, size)
    expected = cpu.solve(problem)
    assert iterations(expected) in past_pairs(size)
    assert_same_solve(gpu.solve(problem), expected)


@pytest.mark.parametrize(
    ("kind", "size", "split"),
    [
        ("walls", [101, 90], "2x3"),
        ("flow", [101, 90], "2x2"),
        pytest.param("body", [523, 517], "2x2", marks=pytest.mark.slow),
        pytest.param("tensor", [37, 36, 39], "2x1x2", marks=pytest.mark.slow),
        pytest.param("flow", [37, 36, 39], "1x2x2", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_ranks_change_no_bit(cpu, kind, size, split):
    problem, ranks = with_diagonals(kind, size), np.prod([int(n) for n in split.split("x")])
    expected = cpu.solve(problem)
    assert iterations(expected) in past_pairs(size)
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=ranks), expected)


def test_a_run_resumes_with_the_same_bytes_after_diagonals_were_loaded(cpu):
    problem = with_diagonals("tensor", [90, 93])
    problem["update"]["solve"] += " * (1 + step)"
    expected = cpu.solve(problem | {"steps": 3})
    assert expected.record["solves"][0]["most_iterations"] in range(8, 21)
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)
