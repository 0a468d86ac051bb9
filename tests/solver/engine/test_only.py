"""A field with `only` is 0 elsewhere and has no memory there, on any devices, ranks and depth."""

import json
import random

import numpy as np
import pytest

import harness
from solver.engine.cases import seeds
from solver.engine.generator import random_problem, random_split, with_only
from solver.engine.runs import assert_follows, assert_same_bytes, the_error, write_problem
from solver.engine.scheme_evaluator import Scheme
from solver.engine.scheme_generator import random_scheme
from solver.engine.test_kernels import ORDERS, shaped
from solver.engine.test_schemes import assert_alike, solve

CPML = harness.SCHEMES / "maxwell3d_cpml.yaml"
LAYERS = {
    "grid": {"size": [12, 9]},
    "fields": {"u": {"init": "i + j"}, "p": {"only": "j < 2 or j >= ny - 2", "init": 1}},
    "update": "p' = p / 2 + u\nu' = u - p[0, 1] / 4",
    "steps": 8,
    "output": {"fields": ["u", "p"], "formats": ["npy"]},
}


def changed(**keys):
    return LAYERS | {"fields": LAYERS["fields"] | {"p": LAYERS["fields"]["p"] | keys}}


@seeds(12, slow=60)
def test_cpus_follow_numpy(cpu, seed):
    pick = random.Random(seed).choice
    problem = with_only(random_problem(9000 + seed, pick(["tiny", "small", "small"])), seed)
    ranks = 1 if seed % 4 else pick([2, 3, 4])
    split = random_split(seed, ranks, problem["grid"]["size"])
    ranks = 1 if split == "auto" else ranks
    options = ["--split", split, "--fuse", pick([1, 2, 3]), *["--compare"] * (seed % 2)]
    cpu.check(problem, *options, ranks=ranks)


@seeds(4, slow=20)
def test_schemes_follow_numpy_and_keep_their_bytes(cpu, seed):
    problem = with_only(random_scheme(9100 + seed, feedback=seed % 2 == 0), seed)
    found = solve(cpu, problem, "--fuse", 1, "--compare")
    assert_follows(found[0], Scheme(problem).evaluate()[0], problem, exact=False)
    assert_alike(solve(cpu, problem, "--fuse", 2, "--devices", "cpu,cpu"), found)


@seeds(2, slow=10, gpu=8)
def test_kernels_follow_numpy(gpu, seed):
    axes, depth = [2, 3, 2, 3, 2, 1][seed % 6], [2, 1, 1, 2, 3][seed % 5]
    size, radius = "large" if seed % 8 > 5 else "small", 1 if axes == 3 else 2
    problem = random_problem(9200 + seed, size, axes=axes, radius=radius, stages=1, fusable=True)
    devices = "gpu0:1,gpu0:1,cpu:1" if seed % 3 == 2 else "gpu"
    solver = shaped(gpu, problem, seed // 2).but(env={"EMULATOR_ORDER": ORDERS[seed % 3]})
    solver.check(with_only(problem, seed) | {"steps": 6}, "--fuse", depth, "--devices", devices)


@seeds(0, slow=3, gpu=1)
def test_schemes_on_gpus_have_the_bytes_of_the_cpu(gpu, cpu, seed):
    problem = with_only(random_scheme(9300 + seed, axes=1 + (seed + 1) % 3), seed)
    assert_alike(solve(gpu, problem, ranks=1 + seed % 2), solve(cpu, problem))


def test_nvrtc_compiles_both_kernels(gridloom, tmp_path):
    file = write_problem(LAYERS | {"scalars": {"mass": "total(p[1, 0])"}}, tmp_path / "a.yaml")
    for depth, version in [(1, 12), (2, 13)]:
        env = {"GRIDLOOM_NVRTC": harness.nvrtc(version)}
        checked = gridloom("check", file, "--compile", "sm_90", "--fuse", depth, env=env)
        assert "sm_90" in checked.stderr


def test_an_absorbing_layer_takes_the_memory_of_its_cells(gridloom):
    shown = gridloom("check", CPML, "--set", "params.n=512", "--devices", "gpu", "--json")
    # Two buffers each of 6 whole fields and of 12 that fill a 25th of the grid, and their padding.
    assert 12.96 < json.loads(shown.stdout)["bytes"] / (4 * 512**3) < 14


def test_a_layer_whose_fields_are_0_elsewhere_anyway_keeps_its_values(cpu):
    whole = cpu.folder / "whole.yaml"
    whole.write_text("".join(line.replace("{only:", "{} #") for line in CPML.open()))
    options = ["--set", "params.n=28", "--set", "steps=30"]
    options += ["--set", "output={fields: [ex, bz, pexy, pbzx, pbyz], formats: [npy]}"]
    found, expected = (cpu.solve(file, *options).arrays for file in (CPML, whole))
    assert found["pexy"].any()
    np.testing.assert_equal(found, expected)


def test_a_checkpoint_resumes_on_other_ranks_and_starts_a_thinner_layer(cpu):
    expected = cpu.solve(LAYERS)
    half = cpu.solve(LAYERS | {"steps": 4}, "--checkpoint-every", 4).arrays["p"]
    state = cpu.folder / "state"
    state.write_bytes((cpu.folder / "problem/gridloom.checkpoint").read_bytes())
    assert_same_bytes(cpu.solve(LAYERS, "--resume", "--split", "1x3", ranks=3), expected)
    thinner = changed(only="j < 1") | {"update": "p' = p"}
    found = cpu.solve(thinner, "--start-from", state).arrays["p"]
    np.testing.assert_equal(found, half * (np.arange(9) < 1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("emulated", marks=pytest.mark.slow)])
def test_a_nan_is_found_at_its_node(request, device):
    problem = LAYERS | {"update": "p' = 1 / (u - 19)"}
    failed = request.getfixturevalue(device).start(problem, status=None)
    assert "`p`" in the_error(failed) and "(11, 8)" in the_error(failed)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (changed(only="i < 2 or j < 2"), "varies along x and y"),
        (changed(only="nx > 2"), "the same at every node"),
        (changed(only="u > 0"), "cannot depend on a field"),
        (changed(only="i < step"), "cannot depend on time"),
        (LAYERS | {"grid": {"size": [2, 10**7]}}, "y has 10000000"),
        (LAYERS | {"sources": [{"field": "p", "at": [3, 4], "add": 1}]}, "always 0 here"),
        (LAYERS | {"update": [{"solve": "laplace(p) = u", "for": "p"}]}, "over the whole grid"),
        (changed(boundary={"x": {"from": "b"}}) | {"update": "p' = p[1, 0]"}, "coupled face xmax"),
    ],
)
def test_what_cannot_work_gets_a_caret_and_a_way_forward(gridloom, tmp_path, problem, message):
    error = the_error(gridloom("check", write_problem(problem, tmp_path / "a.yaml"), status=2))
    assert message in error and "^" in error and "help:" in error
