"""A field that each step writes before it reads takes memory only where it must."""

import json

import pytest

import harness
from solver.engine.runs import assert_same_bytes

RK4 = harness.SCHEMES / "heat3d_rk4.yaml"
SMALL = [RK4, "--set", "params.n=20", "--set", "output.formats=[npy]"]


@pytest.mark.parametrize(
    ("options", "arrays"),
    [
        ([], 2),
        (["--fuse", 1], 5),
        (["--set", "output.fields=[u, k2]"], 3),
        (["--set", "probes.at={field: k1, at: [1, 1, 1]}"], 4),
    ],
)
def test_rk4_on_a_gpu_plans_only_the_arrays_that_it_needs(gridloom, options, arrays):
    shown = gridloom("check", RK4, "--set", "params.n=640", "--devices", "gpu", "--json", *options)
    assert round(json.loads(shown.stdout)["bytes"] / (4 * 640**3)) == arrays


def test_a_checkpoint_leaves_scratch_out_and_resumes_at_any_depth(cpu):
    expected = cpu.solve(*SMALL, "--set", "steps=9", "--fuse", 1)
    cpu.solve(*SMALL, "--set", "steps=4", "--fuse", 1, "--checkpoint-every", 4)
    header = (cpu.folder / "problem/gridloom.checkpoint").read_bytes().split(b"\n")[1]
    assert [field["name"] for field in json.loads(header)["fields"]] == ["u"]
    found = cpu.solve(*SMALL, "--set", "steps=9", "--fuse", 2, "--resume", ranks=2)
    assert found.record["resumed_from"] == 4
    assert_same_bytes(found, expected)


def test_a_field_that_is_read_before_it_is_written_is_kept(cpu):
    problem = {"grid": {"size": 9}, "fields": {"u": {}, "count": {}}, "steps": 6}
    problem |= {"update": ["u' = u + count", "count' = count + 1", "u' = u + 0 * count"]}
    result = cpu.solve(problem | {"output": {"fields": ["u"], "formats": ["npy"]}}, "--fuse", 2)
    assert result.arrays["u"].tolist() == [15] * 9


def test_a_run_that_shows_scratch_starts_from_a_checkpoint_that_lacks_it(cpu):
    shown = [*SMALL, "--set", "steps=9", "--set", "output.fields=[u, k2]"]
    expected = cpu.solve(*shown)
    cpu.solve(*SMALL, "--set", "steps=4", "--checkpoint-every", 4)
    state = (cpu.folder / "problem/gridloom.checkpoint").rename(cpu.folder / "state")
    assert_same_bytes(cpu.solve(*shown, "--start-from", state, ranks=2), expected)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_nan_that_stays_in_scratch_is_no_fault(cpu, depth):
    problem = {"grid": {"size": 9}, "fields": {"u": {"init": "i - 4"}, "k": {}}, "steps": 2}
    problem |= {"update": ["k' = sqrt(u)", "u' = if(u > 0, k, u[1])"], "output": {"fields": ["u"]}}
    assert cpu.solve(problem, "--fuse", depth, "--compare").record["compare"]["agree"]
