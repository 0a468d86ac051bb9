"""Which stages of a step share a pass, as `check` shows it."""

import json

import pytest

from harness import SCHEMES

APART = ["stage 1", "stage 2", "stage 3", "stage 4"]


def kernels(gridloom, file, *options):
    return json.loads(gridloom("check", file, "--json", *options).stdout)["kernels"]


@pytest.mark.parametrize(
    ("scheme", "size", "options", "expected"),
    [
        pytest.param("heat3d_rk4", 192, [], ["stages 1 to 4"], id="scratch stays in the cache"),
        pytest.param("rates/heat3d_rk4", 192, [], ["stages 1 to 4"], id="so do sub-steps"),
        pytest.param("rates/burgers2d_rk3", 2048, [], ["stages 1 to 3"], id="a large grid"),
        pytest.param("rates/burgers2d_rk3", 128, [], APART[:3], id="the cache holds the grid"),
        pytest.param("elastic3d", 192, [], APART[:2], id="a leapfrog stores both halves"),
        pytest.param("heat3d_rk4", 3, [], APART, id="the halo would dwarf the block"),
        pytest.param("heat3d_rk4", 192, ["--fuse", 1], APART, id="the user says no"),
    ],
)
def test_stages_share_a_pass_on_a_cpu_where_that_saves_more_than_it_costs(
    gridloom, scheme, size, options, expected
):
    sets = ["--set", f"params.n={size}", "--devices", "cpu", *options]
    found = kernels(gridloom, SCHEMES / f"{scheme}.yaml", *sets)
    assert [kernel["name"] for kernel in found] == expected


@pytest.mark.parametrize(
    ("order", "expected"),
    [(2, ["stages 1 to 4"]), (4, ["stages 1 to 2", "stages 3 to 4"]), (8, APART)],
)
def test_a_wider_stencil_gets_shorter_passes_on_a_cpu(gridloom, order, expected):
    sets = ["--set", "params.n=192", "--set", f"update=dt(u) = laplace(u, {order})"]
    found = kernels(gridloom, SCHEMES / "rates/heat3d_rk4.yaml", "--devices", "cpu", *sets)
    assert [kernel["name"] for kernel in found] == expected
