"""The generated CUDA, and the engine around it. A test that takes `gpu` has one body for the
emulator and for a real card: `seeds` gives the latter's cases pytest.mark.gpu."""

import random

import numpy as np

import harness
from solver.engine.cases import seeds
from solver.engine.generator import random_problem, random_split
from solver.engine.runs import assert_same_bytes, write_problem

ORDERS = ["lazy", "others-first", "eager"]
TILES_2D = [
    "flat=0,rows=1,warps=1,turns=3,ahead=1,far=4,cells=4,chunk=5",
    "flat=1,rows=4,warps=16,turns=1,ahead=0,far=0,cells=2",
    "flat=0,rows=1,warps=1,turns=3,ahead=2,far=3,cells=2",
    "flat=1,rows=8,warps=8,turns=1,ahead=0,far=0,cells=4",
]


def with_tile(gpu, problem, tile):
    """With a tile set by hand, `--fuse` is obeyed even where the kernel spills registers."""
    is_l2 = problem.get("monitor", {}).get("norm") == "l2"
    if is_l2 and problem.get("precision") == "f32" and problem["grid"]["size"][-1] >= 1024:
        tile += ",cells=4"  # Two threads must hold the eight cells of a term.
    return gpu.but(env={"GRIDLOOM_FUSED_TILE": tile})


def shaped(gpu, problem, seed):
    """A solver whose 2-D kernels take each shape in turn. Left alone, small grids get flat ones."""
    tiles = TILES_2D if len(problem["grid"]["size"]) == 2 else ["chunk=0", "chunk=5"]
    return with_tile(gpu, problem, tiles[seed % len(tiles)])


@seeds(2, slow=4, gpu=12)
def test_one_step_kernels_follow_numpy(gpu, seed):
    size = ["small", "tiny"][seed % 2]
    gpu.check(random_problem(3000 + seed, size, axes=1 + (seed + 1) % 3), "--fuse", 1)


@seeds(1, slow=2, gpu=3)
def test_bands_of_rows_cover_the_grid(gpu, seed):
    """The card holds fewer tiles than a plane has, and the last band and chunk are short."""
    rows = 43 if "EMULATOR_HOME" in gpu.env else 9003
    problem = random_problem(3500 + seed, [7, rows, 29], radius=1, stages=1, fields=1)
    tile = {"GRIDLOOM_SINGLE_TILE": "banded=1,lanes=32,warps=4,chunk=3"}
    gpu.but(env=tile).check(problem | {"steps": 2}, "--fuse", 1)


@seeds(3, slow=7, gpu=35)
def test_fused_kernels_follow_numpy(gpu, seed):
    pick = random.Random(seed).choice
    axes, size = [2, 2, 3, 2, 3, 2, 1][seed % 7], pick(["tiny", "small", "small"])
    radius, stages = (1, pick([1, 1, 2])) if axes == 3 else (pick([1, 1, 2]), None)
    problem = random_problem(
        4000 + seed, size, axes=axes, radius=radius, stages=stages, fusable=True
    )
    depth = pick([2, 2, 3])
    assert shaped(gpu, problem, seed).check(problem, "--fuse", depth).record["fuse"] == depth


@seeds(0, slow=3, gpu=15)
def test_tiles_that_touch_no_face_follow_numpy(gpu, seed):
    axes = [2, 2, 3, 2, 1][seed % 5]
    problem = random_problem(5000 + seed, "large", axes=axes, radius=1, stages=1, fusable=True)
    shaped(gpu, problem, seed).check(problem | {"steps": 6}, "--fuse", 2 + seed % 2)


@seeds(0, slow=2, gpu=32)
def test_every_depth_has_the_bytes_of_the_cpu(gpu, cpu, seed):
    depth = 1 + (seed // 2 + 1) * 7 % 16
    problem = random_problem(
        6000 + seed, [101, 267], radius=1, stages=1, fields=1, exact=False, fusable=True
    )
    problem["steps"] = 2 * depth + 1
    fused = shaped(gpu, problem, seed).solve(problem, "--fuse", depth)
    assert fused.record["fuse"] == depth
    assert_same_bytes(fused, cpu.solve(problem, "--fuse", 1))


@seeds(2, slow=2, gpu=4)
def test_the_last_few_steps_need_no_kernel_of_their_own(gpu, tmp_path, seed):
    cache, noise = tmp_path / "cache", np.random.RandomState(seed)
    problem = {
        "grid": {"size": [70, 300]},
        "fields": {
            "u": {"init": noise.uniform(-1, 1, [70, 300]), "boundary": {"x": "y / 64"}},
            "v": {"boundary": {"all": "symmetric"}},
        },
        "update": ["u' = 0.5 * (u[1, 0] + v[0, -1]) + t / 8", "v' = 0.25 * (u[-1, 1] - v) - step"],
        "sources": [{"field": "v", "at": [3, 200], "add": "1 + step"}],
        "probes": {"near": {"field": "v", "at": [4, 201]}},
        "monitor": {"field": "u", "norm": ["l2", "max"][seed % 2], "every": [1, 3][seed % 2]},
        "output": {"fields": ["u", "v"], "formats": ["npy"]},
    }
    gpu = shaped(gpu, problem, seed).but(env={"GRIDLOOM_CACHE": cache})
    gpu.check(problem | {"steps": 8}, "--fuse", 4)
    kernels = sorted(cache.rglob("*"))
    for steps in 5, 6, 7:
        assert gpu.check(problem | {"steps": steps}, "--fuse", 4).record["fuse"] == 4
    assert kernels and sorted(cache.rglob("*")) == kernels


@seeds(1, slow=3, gpu=8)
def test_gpus_and_the_cpu_share_a_process(gpu, seed):
    pick = random.Random(seed).choice
    lists = ["gpu0:1,gpu0:1,cpu:1", "gpu0:3,cpu:1"] + ["gpu0,gpu1"] * ("EMULATOR_HOME" in gpu.env)
    problem = random_problem(7000 + seed, axes=pick([2, 2, 3]), radius=pick([1, 2]), stages=1)
    solver = gpu.but(env={"EMULATOR_ORDER": ORDERS[seed % 3]}, devices=lists[seed % len(lists)])
    solver.check(problem, "--fuse", pick([1, 2]))


@seeds(0, slow=4, gpu=10)
def test_ranks_on_gpus_follow_numpy(gpu, seed):
    pick = random.Random(seed).choice
    problem, ranks = random_problem(8000 + seed, radius=pick([1, 2]), stages=1), pick([2, 3, 4])
    shaped(gpu, problem, seed).but(env={"EMULATOR_ORDER": ORDERS[seed % 3]}).check(
        problem,
        *("--split", random_split(seed, ranks, problem["grid"]["size"])),
        *("--fuse", pick([1, 2, 2])),
        *("--halo", pick(["staged", "auto"])),
        *("--overlap", pick(["on", "on", "off"])),
        ranks=ranks,
    )


@seeds(2, slow=4)
def test_nvrtc_compiles_the_kernels_of_random_problems(gridloom, tmp_path, seed):
    """The host's compiler allows things that NVRTC does not."""
    problem = random_problem(seed, axes=2 + seed // 2 % 2, radius=1, exact=False, fusable=True)
    file = write_problem(problem, tmp_path / "problem.yaml")
    env = {"GRIDLOOM_NVRTC": harness.nvrtc(13 - seed % 2)}
    checked = gridloom("check", file, "--compile", "sm_90", "--fuse", 1 + (seed + 1) % 3, env=env)
    assert "sm_90" in checked.stderr
