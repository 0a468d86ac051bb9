"""The stage `solve` in grains whose stencil is far from symmetric: in flows and at mirrors."""

import numpy as np
import pytest

from solver.engine.media import MEDIA, blocks, conduction, free_nodes, obstructed, with_term
from solver.engine.runs import assert_same_bytes, assert_same_solve, iterations
from solver.engine.systems import seeds, system

# With a Péclet number over the grid. The eddy is in flux form, with velocities on the faces.
FLOWS = {
    "upwind": "- {0} * dxb(p)",
    "back": "+ {0} * dyf(p)",
    "central": "- {0} * dx(p)",
    "slowing": "- {0} * dxb((1 - 0.8 * x) * p)",
    "eddy": "- {0} * (dxb(max(dyb(s), 0) * p + min(dyb(s), 0) * p[1, 0])"
    " - dyb(min(dxb(s), 0) * p + max(dxb(s), 0) * p[0, 1]))",
}


def in_flow(kind, size, peclet=30):
    problem = blocks(size, 2, 0.4, "harmonic")
    if kind == "eddy":
        stream = "sin(2 * pi * (i + 1) / nx) * sin(2 * pi * (j + 1) / ny) / 6"
        problem["fields"]["s"] = {"init": stream, "boundary": "periodic"}
    return with_term(problem, FLOWS[kind].format(peclet))


def at_mirrors(size, width=2, share=0.4, walls=None):
    """Each side of a mirror has its own face."""
    problem, walls = blocks(size, width, share, "one-sided"), walls or {}
    problem["fields"]["p"]["boundary"] = {"all": "reflect", "xmin": 0} | walls
    problem["fields"]["r"]["boundary"] = {"all": "reflect"} | walls
    problem["update"]["tolerance"] = 1e-7
    return problem


@pytest.mark.parametrize("size", [[201, 211], [41, 43, 39]], ids=str)
@pytest.mark.parametrize("kind", ["upwind", "back", "central"])
def test_grains_take_twenty_in_a_flow(cpu, kind, size):
    assert iterations(cpu.solve(in_flow(kind, size))) <= 20


@pytest.mark.parametrize("peclet", [300, 30_000])
@pytest.mark.parametrize("kind", ["upwind", "slowing", "eddy"])
def test_grains_take_twenty_in_a_fast_flow(cpu, kind, peclet):
    assert iterations(cpu.solve(in_flow(kind, [201, 211], peclet))) <= 20


@pytest.mark.parametrize(
    ("size", "width", "share"),
    [
        ([201, 211], 2, 0.4),
        ([200, 213], 4, 0.4),
        ([601, 61], 1, 0.25),
        ([601, 41], 1, 0.4),
        ([41, 43, 39], 2, 0.4),
    ],
    ids=str,
)
def test_grains_take_twenty_at_mirrors(cpu, size, width, share):
    assert iterations(cpu.solve(at_mirrors(size, width, share))) <= 20


def test_geometric_means_count_as_jumps_in_a_fast_flow(cpu):
    """They split a jump of 1000 into two of 32."""
    problem = with_term(conduction(MEDIA["hole"], [301, 211], "geometric"), "- 30000 * dxb(p)")
    assert iterations(cpu.solve(problem)) <= 12


def around_a_body(size):
    problem = obstructed(blocks(size, 2, 0.4, "harmonic"), free_nodes("body", size))
    return with_term(problem, f"- 100 * free * free{[-1, 0, 0][: len(size)]} * dxb(p)")


def test_grains_take_twenty_in_a_flow_around_an_obstacle(cpu):
    assert iterations(cpu.solve(around_a_body([201, 211]))) <= 20


def test_layers_along_a_short_fast_flow_take_twenty(cpu):
    """Steps that are not stable raise an error, but the flow soon carries that out of the grid."""
    problem = conduction("0", [44, 399], "one-sided")
    is_metal = np.random.default_rng(1).random(399) < 0.4
    problem["fields"]["r"]["init"] = np.where(is_metal, 1e-3, np.ones([44, 1]))
    assert iterations(cpu.solve(with_term(problem, FLOWS["upwind"].format(1750)))) <= 20


@pytest.mark.parametrize(
    ("share", "size", "term", "expected"),
    [
        (0.4, [15, 40], "- 375 * dx(p) - 1e3 * p", range(8, 31)),
        (0.1, [60, 61], "- 720 * dx(p) - 1e4 * p", range(58, 150)),
    ],
    ids=["no steps are stable", "links do not converge"],
)
def test_central_differences_of_a_fast_flow_go_back_to_pairs(cpu, share, size, term, expected):
    """Only a stencil with no diagonals has its finest level made upwind."""
    problem = with_term(conduction(f"random(2) < {share}", size, "arithmetic"), term)
    assert iterations(cpu.solve(problem)) <= 20
    assert iterations(cpu.solve(with_term(problem, "+ 0.1 * dx(dy(p))"))) in expected


def round_a_torus(metal, nodes):
    """A long implicit step, in a flow whose errors never leave the grid."""
    problem = conduction(metal, [nodes] * 2)
    problem["fields"]["r"]["boundary"] = problem["fields"]["p"]["boundary"] = "periodic"
    return with_term(problem, "- 1000 * (dxb(p) + dyb(p) / 2) - 100 * p")


@pytest.mark.parametrize("nodes", [100, 256])
def test_grains_take_twenty_in_a_periodic_flow(cpu, nodes):
    assert iterations(cpu.solve(round_a_torus("random(2) < 0.05", nodes))) <= 20


def test_a_flow_with_no_jumps_is_left_to_pairs_for_longer(cpu):
    """Links would take fewer iterations, and several times as long."""
    assert iterations(cpu.solve(round_a_torus("0", 256))) in range(21, 41)


def test_a_singular_flow_is_solved_though_links_diverge(cpu):
    problem = conduction("0", [200, 4], "one-sided")
    problem["fields"]["r"]["init"] = "if(random(380) < 0.4, 0.1, 1)"
    left = problem["update"]["solve"].split("=")[0] + "- 1000 * dxb(p)"
    problem["fields"]["q"] = {"init": "sin(2 * pi * x) + random(9999)"}
    problem["update"] |= {"solve": f"{left} = {left.replace('(p)', '(q)')}", "tolerance": 1e-6}
    run = cpu.solve(problem | {"boundary": "symmetric"})
    assert run.record["solves"][0]["residual"] <= 1e-6


def test_f32_takes_twenty_in_a_flow(cpu):
    problem = in_flow("upwind", [201, 211], 300) | {"precision": "f32"}
    problem["update"]["tolerance"] = 1e-2
    assert iterations(cpu.solve(problem)) <= 20


@pytest.mark.parametrize("seed", seeds(4, 12))
def test_a_flow_through_grains_agrees_with_a_direct_solve(cpu, seed):
    case = system(
        seed, [[70, 83], [17, 19, 16]][seed % 4 // 3], "upwind", has_grains=True, speed=200
    )
    run = cpu.solve(case.problem)
    assert iterations(run) <= 25
    np.testing.assert_allclose(run.arrays["p"], case.direct(), rtol=0, atol=1e-5)


def skewed(kind, size):
    return {
        "mirror": lambda: at_mirrors(size),
        "periodic": lambda: at_mirrors(size, 1, walls={"y": "periodic"}),
        "back": lambda: in_flow("back", size, 100),
        "body": lambda: around_a_body(size),
    }[kind]()


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("periodic", [14, 21]),
        *(pytest.param(kind, [45, 51], marks=pytest.mark.slow) for kind in ("mirror", "body")),
        *(
            pytest.param(kind, size, marks=pytest.mark.gpu)
            for kind in ("mirror", "periodic", "back", "body")
            for size in ([201, 331], [41, 43, 71])
        ),
    ],
    ids=str,
)
def test_devices_and_ranks_change_no_bit(cpu, gpu, kind, size):
    problem = skewed(kind, size)
    expected = cpu.solve(problem)
    assert iterations(expected) <= 20
    assert_same_solve(gpu.solve(problem), expected)
    assert_same_solve(cpu.solve(problem, ranks=4), expected)


@pytest.mark.parametrize(
    ("kind", "size", "split"),
    [
        ("mirror", [25, 31], "2x2"),
        ("periodic", [101, 90], "1x3"),
        ("body", [150, 171], "2x2"),
        # These share coarse levels.
        pytest.param("periodic", [523, 517], "2x2", marks=pytest.mark.slow),
        pytest.param("back", [67, 66, 69], "1x1x2", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_ranks_change_no_bit(cpu, kind, size, split):
    problem, ranks = skewed(kind, size), np.prod([int(n) for n in split.split("x")])
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=ranks), cpu.solve(problem))


def test_a_run_resumes_with_the_same_bytes_after_links_were_made(cpu):
    problem = in_flow("upwind", [90, 93], 100)
    problem["update"]["solve"] += " * (1 + step)"
    expected = cpu.solve(problem | {"steps": 3})
    assert expected.record["solves"][0]["most_iterations"] in range(8, 21)
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)


@pytest.mark.parametrize("nodes", [300, 700])
def test_a_run_resumes_with_the_same_bytes_where_a_flow_sets_in(cpu, nodes):
    """The symmetric step before it must leave nothing in the levels."""
    problem = with_term(conduction("0", [nodes]), "- step * dxb(p) - 300 * p")
    problem["fields"]["r"]["init"] = "if(random(2) < 0.4, 0.01, 1)"
    problem["update"]["solve"] += " * (1 + step)"
    expected = cpu.solve(problem | {"steps": 2})
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 2}, "--resume"), expected)


def test_layers_at_mirrors_get_more_steps_once_a_solve_is_slow(cpu):
    """Without those it does not converge."""
    problem = at_mirrors([473, 77]) | {"grid": {"size": [473, 77]}}
    is_metal = np.random.default_rng(10).random([473, 1]) < 0.45
    problem["fields"]["r"]["init"] = np.where(is_metal.repeat(77, 1), 1e-3, 1)
    left = problem["update"]["solve"].split("=")[0]
    problem["update"] |= {"solve": f"{left} = random(1) - mean(random(1))", "tolerance": 1e-8}
    assert 11 < iterations(cpu.solve(problem)) <= 20
