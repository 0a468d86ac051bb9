"""Kernels that compute once what is read at offsets, and passes of several stages."""

import random

import numpy as np
import pytest

import harness
from solver.engine.cases import seeds
from solver.engine.flux_generator import random_fluxes
from solver.engine.generator import random_split
from solver.engine.runs import assert_same_bytes, write_problem
from solver.engine.test_kernels import with_tile

SCHEMES = sorted(harness.SCHEMES.rglob("*.yaml"))
STREAMING = "shares=1,flat=0,rows=1,warps=1"
TILES = {
    1: ["shares=1"],
    2: [f"{STREAMING},cells=2,turns=1,chunk=7", f"{STREAMING},cells=1,turns=3,ahead=0"],
    3: ["shares=1,cells=2,rows=1,warps=16,turns=1", "shares=1,cells=1,rows=3,warps=12,chunk=5"],
}


def sharing(gpu, problem, seed):
    tiles = TILES[len(problem["grid"]["size"])]
    return with_tile(gpu, problem, tiles[seed // 2 % len(tiles)])


@seeds(2, slow=4, gpu=18)
def test_shared_values_have_the_bytes_of_the_cpu(gpu, cpu, gridloom, seed):
    axes, depth = [2, 3, 2, 1, 2, 2][seed % 6], ["auto", 1, 2][seed % 3]
    stages = 1 if depth == 2 or axes == 3 else None
    size = "large" if seed % 5 == 4 else "small"
    problem = random_fluxes(seed, size, axes=axes, stages=stages, mirrors=depth == 1)
    solver = sharing(gpu, problem, seed)
    file = write_problem(problem, gpu.folder / "shown.yaml")
    assert "_part0(" in gridloom("check", file, "--cuda", "--fuse", depth, env=solver.env).stdout
    assert_same_bytes(solver.solve(problem, "--fuse", depth), cpu.solve(problem, "--fuse", 1))


@seeds(0, slow=3, gpu=10)
def test_the_models_own_passes_have_the_bytes_of_the_cpu_on_any_ranks(gpu, cpu, seed):
    pick = random.Random(seed).choice
    problem, ranks = (
        random_fluxes(100 + seed, axes=pick([2, 2, 3]), stages=pick([2, 3])),
        1 + seed % 3,
    )
    options = ["--split", random_split(seed, ranks, problem["grid"]["size"]), "--compare"]
    assert_same_bytes(gpu.solve(problem, *options, ranks=ranks), cpu.solve(problem, "--fuse", 1))


@seeds(6, slow=18)
def test_a_scratch_field_changes_no_byte_on_a_cpu(cpu, seed):
    problem = random_fluxes(200 + seed, stages=2 + seed % 2)
    options = ["--fuse", 1 + seed % 3, "--devices", "cpu,cpu", *["--compare"] * (seed % 2)]
    found = cpu.solve(problem, *options)
    problem["output"]["fields"].append("half")
    expected = cpu.solve(problem, "--fuse", 1)
    expected.arrays = {
        name: a for name, a in expected.arrays.items() if not name.startswith("half")
    }
    assert_same_bytes(found, expected)


def hard_operands(noise, size):
    """Mantissas of all ones or nearly, quotients and roots next to a tie, and every rare kind."""
    ends = 1 + noise.integers(-9, 9, size) * 2.0**-53
    b = np.where(noise.random(size) < 0.3, ends, noise.uniform(1, 2, size))
    q = noise.uniform(1, 2, size).astype(np.longdouble) + np.longdouble(2.0**-53)
    a = np.choose(noise.integers(0, 3, size), [q * b, q * q, ends[::-1]]).astype(np.float64)
    a, b = (v * 4.0 ** noise.integers(-40, 40, size) * noise.choice([-1, 1], size) for v in (a, b))
    for rare in [0.0, -0.0, 5e-324, 2.0**-501, -(2.0**-500), 2.0**500, 1e300]:
        a[noise.random(size) < 1e-4] = rare
    for rare in [2.0**-501, 2.0**-500, -(2.0**500), 1e308]:
        b[(noise.random(size) < 1e-4) & (abs(a) < 1e100)] = rare
    return a, np.where(abs(a) > 1e100, 3.0, b)


@seeds(1, gpu=2)
def test_quotients_and_roots_with_no_branch_are_rounded_exactly(gpu, gridloom, seed):
    size = (2000, 4000) if seed else (40, 3000)
    a, b = hard_operands(np.random.default_rng(seed), size)
    problem = {
        "grid": {"size": size},
        "fields": {"a": {"init": a}, "b": {"init": b, "boundary": 1}, "q": {}, "r": {}, "s": {}},
        "update": "q' = a / b; r' = sqrt(abs(a)); p = sqrt(abs(b)); s' = p[1, 0] - p",
        "steps": 1,
        "output": {"fields": ["q", "r"], "formats": ["npy"]},
    }
    solver, file = sharing(gpu, problem, 0), write_problem(problem, gpu.folder / "shown.yaml")
    assert "how.quotient(" in gridloom("check", file, "--cuda", env=solver.env).stdout
    found = solver.solve(file).arrays
    assert found["q"].tobytes() == (a / b).tobytes()
    assert found["r"].tobytes() == np.sqrt(abs(a)).tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("file", SCHEMES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_card_runs_whole_schemes_with_the_bytes_of_the_cpu(card, cpu, file):
    """The grids are large enough for the tiles that the benchmark gets."""
    sets = [f"params.n={170 if '3d' in file.stem else 2500}", "steps=7", "output.formats=[npy]"]
    options = [file, *(word for change in sets for word in ("--set", change))]
    assert_same_bytes(card.solve(*options), cpu.solve(*options))
