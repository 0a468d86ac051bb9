"""The memory that a `solve` takes, and that is planned for it."""

import functools
import json

import numpy as np
import pytest

from solver.engine.media import MEDIA, conduction, free_nodes, obstructed, with_term
from solver.engine.runs import write_problem


def growth(emulated, tmp_path, problem_of, sizes):
    """By how many fields the emulator's peak and the plan grow from one size to another. The peak
    is without the buffer through which the host reads a grid, which is as large as a small one."""

    def bytes_of(size):
        report, problem = tmp_path / str(size), problem_of(size)
        problem["update"]["tolerance"] = 0.9
        run = emulated.but(env={"EMULATOR_REPORT": report}).solve(problem)
        planned = run.record["devices"][0]["devices"][0]["bytes"]
        return np.array([int(report.read_text().split()[1]), planned, 8 * np.prod(size)])

    peak, planned, field = bytes_of(sizes[1]) - bytes_of(sizes[0])
    return peak / field - 1, planned / field


def test_a_wall_in_one_material_needs_no_links(emulated, tmp_path):
    """They would take several times as long. Memory shows that there are none."""

    def used(obstacle):
        def problem(size):
            is_free = free_nodes("plate", size) | (not obstacle)
            return obstructed(conduction("0", size), is_free)

        return growth(emulated, tmp_path, problem, [[70, 120], [130, 120]])[0]

    assert used(True) == pytest.approx(used(False), abs=0.05)


def test_a_stretched_grid_needs_no_links(emulated, tmp_path):
    """Some of its pairs are loose, but links would take several times as long."""

    def problem(size):
        own, left = conduction("0", size), "width(j) * dxx(p) + dyb(dyf(p) / width(j + 0.5))"
        own["define"] = "width(e) = 1 / cosh(3 * (2 * e / ny - 1))^2"
        own["update"]["solve"] = f"{left} = width(j)"
        return own

    used, _ = growth(emulated, tmp_path, problem, [[70, 120], [130, 120]])
    assert used < 8


@pytest.mark.parametrize(
    ("depth", "shift"),
    [("exp(-20 * ((x - 0.5)^2 + (y - 0.5)^2))", 0), ("exp(-200 * (x - 0.4)^2)", 1)],
    ids=["a smooth obstacle", "an implicit step"],
)
def test_tiny_weights_that_hide_no_region_need_no_aggregates(emulated, tmp_path, depth, shift):
    """The host would take far longer to make them than a GPU to solve."""

    def problem(size):
        own = with_term(conduction("0", size), f"- {shift} * p")
        own["grid"]["spacing"] = own["grid"]["origin"] = [1 / nodes for nodes in size]
        own["fields"]["r"]["init"] = f"1e10^{depth}"
        return own

    used, planned = growth(emulated, tmp_path, problem, [[200, 250], [250, 250]])
    assert used < planned


@pytest.mark.parametrize(
    ("left", "spacing", "most", "excess"),
    [
        ("laplace(p)", [1, 1], 6, 0.1),
        ("laplace(p)", [1, 9], 7, 0.1),
        ("81 * dxb(dxf(p)) + dyb(dyf(p))", [1, 1], 7, 0.2),
        ("dxb((1 + x / 999) * dxf(p)) + dyb(dyf(p))", [1, 9], 11, 0.2),
        ("dxb((1 - solid) * dxf(p)) + dyb((1 - solid) * dyf(p))", [1, 9], 12, 0.2),
    ],
    ids=str,
)
def test_memory_is_as_planned(emulated, tmp_path, left, spacing, most, excess):
    def problem(size):
        fields = {name: {} for name in ("p", "solid") if name in left}
        update, grid = {"solve": f"{left} = 1", "for": "p"}, {"size": size, "spacing": spacing}
        return {"grid": grid, "fields": fields, "boundary": 0, "update": update, "steps": 1}

    used, planned = growth(emulated, tmp_path, problem, [[40, 380], [200, 380]])
    assert used < most and 0.9 * used < planned < (1 + excess) * used


def test_memory_stays_under_eight_fields_in_grains(emulated, tmp_path):
    chequerboard = functools.partial(conduction, MEDIA["chequerboard"])
    used, planned = growth(emulated, tmp_path, chequerboard, [[130, 250], [250, 250]])
    # One of those fields is the coefficient.
    assert used - 1 < 8 and used < planned < 1.2 * used


@pytest.mark.parametrize(
    ("along_x", "spacing", "most"),
    [("dxb((1 + x / 999) * dxf(p))", [1, 9, 9], 7), ("dxb(dxf(p) / s) / s", [1, 1, 1], 9.5)],
    ids=["thin cells", "a stretch"],
)
def test_a_smooth_medium_is_planned_no_more_than_it_needs(
    gridloom, tmp_path, along_x, spacing, most
):
    """A run whose plan does not fit is refused."""
    problem = {
        "grid": {"size": [400] * 3, "spacing": spacing},
        "fields": {"p": {}} | ({"s": {"init": 1}} if "/ s" in along_x else {}),
        "boundary": 0,
        "update": {"solve": f"{along_x} + dyb(dyf(p)) + dzb(dzf(p)) = 1", "for": "p"},
        "steps": 1,
    }
    file = write_problem(problem, tmp_path / "problem.yaml")
    plan = json.loads(gridloom("check", file, "--devices", "gpu", "--json").stdout)
    assert plan["bytes"] < most * 8 * 400**3
