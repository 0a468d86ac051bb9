"""The stage `solve`: against SciPy, on any devices and ranks, and in few iterations at any size."""

import numpy as np
import pytest

from solver.engine.runs import assert_same_bytes, assert_same_solve
from solver.engine.systems import KINDS, seeds, system


def setting(**sets):
    sets = {"output__formats": "[npy]"} | sets
    return [f"--set={key.replace('__', '.')}={value}" for key, value in sets.items()]


@pytest.mark.parametrize("seed", seeds(32, 100))
def test_a_random_system_has_scipys_solution(cpu, seed):
    case = system(seed)
    result = cpu.solve(case.problem)
    (solve,), p = result.record["solves"], result.arrays["p"]
    assert solve["residual"] <= 1e-10 and solve["iterations"] <= 30
    assert solve["residual"] == pytest.approx(case.residual(p), rel=0.01, abs=1e-13)
    np.testing.assert_allclose(p, case.direct(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("seed", seeds(5, 16))
def test_ranks_change_no_bit(cpu, seed):
    problem = system(seed + 1000).problem
    assert_same_solve(cpu.solve(problem, ranks=2 + seed % 5), cpu.solve(problem))


@pytest.mark.parametrize(
    ("kind", "size", "split"),
    [
        ("singular", [811, 653], "3x2"),
        pytest.param("plain", [103, 99, 107], "1x2x2", marks=pytest.mark.slow),
        pytest.param("obstacle", [101, 107, 99], "2x1x3", marks=pytest.mark.slow),
        pytest.param("upwind", [1051, 1019], "5x1", marks=pytest.mark.slow),
    ],
)
def test_ranks_change_no_bit_where_they_share_coarse_levels(cpu, kind, size, split):
    problem, ranks = system(1, size, kind).problem, np.prod([int(n) for n in split.split("x")])
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=ranks), cpu.solve(problem))


def test_blocks_of_one_node_change_no_bit(cpu):
    problem = system(3, [6, 9], "variable").problem
    assert_same_solve(cpu.solve(problem, "--split", "6x1", ranks=6), cpu.solve(problem))


@pytest.mark.parametrize("seed", [9, *(pytest.param(n, marks=pytest.mark.slow) for n in range(8))])
def test_an_emulated_gpu_changes_no_bit(cpu, emulated, seed):
    problem = system(seed).problem
    expected = cpu.solve(problem)
    for devices in ("gpu0", "gpu0,gpu1,cpu"):
        assert_same_solve(emulated.solve(problem, "--devices", devices), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_a_card_changes_no_bit(cpu, card, seed):
    size = [[67, 45, 141], [301, 1030], None][seed % 3]
    precision = "f32" if seed in (3, 9) else "f64"
    problem = system(seed, size, precision=precision).problem
    assert_same_solve(card.solve(problem, ranks=[1, 1, 2, 1, 3][seed % 5]), cpu.solve(problem))


@pytest.mark.parametrize("kind", ["plain", "shift", "upwind"])
def test_f32_solves_as_far_as_it_can(cpu, kind):
    case = system(5, [31, 24], kind, "f32")
    p = cpu.solve(case.problem).arrays["p"]
    assert p.dtype == np.float32 and case.residual(p) < 1.1e-3


POISSON = {
    "fields": {"p": {}},
    "define": "source = sin(7 * x) * (1 + sin(5 * y)) + random(1)",
    "update": [{"solve": "laplace(p) = source - mean(source)", "for": "p"}],
    "steps": 1,
}


@pytest.mark.parametrize("boundary", [0, "{value: 1}", "periodic", "symmetric", "reflect"])
@pytest.mark.parametrize(
    "size",
    [[61, 67], [513, 509], [37, 41, 43], pytest.param([2049, 2039], marks=pytest.mark.slow)],
    ids=str,
)
def test_poisson_takes_ten_iterations_at_any_size(cpu, size, boundary):
    sets = setting(grid__size=size, grid__spacing="1 / nx", boundary=boundary)
    if boundary == "reflect":
        sets += setting(define="source = dxb(dxf(p + random(1)))", fields__p__boundary=boundary)
        sets += setting(update="{solve: 'laplace(p) = cos(pi * i / (nx - 1))', for: p}")
    result = cpu.solve(POISSON, *sets)
    assert result.record["solves"][0]["iterations"] <= 10
    if boundary in ("periodic", "symmetric", "reflect"):
        assert abs(result.arrays["p"].mean()) < 1e-12 * np.abs(result.arrays["p"]).max()


@pytest.mark.parametrize("spacing", [[1, 1.4, 1], [1, 3, 9], [100, 1, 1], [1, 100, 100]], ids=str)
def test_unequal_spacings_take_no_more(cpu, spacing):
    result = cpu.solve(POISSON, *setting(grid__size=[45, 38, 51], grid__spacing=spacing))
    assert result.record["solves"][0]["iterations"] <= 10


def flow(**sets):
    return ["convection2d", *setting(grid__size=[22, 19], steps=6, **sets)]


def test_a_checkpoint_changes_no_bit(cpu):
    expected = cpu.solve(*flow())
    cpu.start(*flow()[:1], *setting(grid__size=[22, 19], steps=3), "--checkpoint-every", 3)
    resumed = cpu.solve(*flow(), "--resume", ranks=2)
    assert resumed.record["resumed_from"] == 3
    assert_same_bytes(resumed, expected)


@pytest.mark.parametrize("ranks", [1, 3])
def test_compare_follows_solves_and_repeats(cpu, ranks):
    inner = {"solve": "p - laplace(p) = 1 - p^2 / 4", "for": "p"}
    problem = {
        "grid": {"size": [14, 17]},
        "fields": {"p": {}, "old": {}},
        "update": {
            "repeat": ["old' = p", inner],
            "until": "maximum(abs(p - old)) < 0.02",
            "at_most": 9,
        },
        "steps": 3,
    }
    record = cpu.solve(problem, "--compare", ranks=ranks).record
    assert record["compare"]["agree"] and record["solves"][0]["most_iterations"] > 1
