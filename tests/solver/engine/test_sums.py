"""Sums against `math.fsum`, and steps that a GPU steers with no wait on the host."""

import json
import math

import numpy as np
import pytest

from solver.engine.cases import seeds
from solver.engine.runs import assert_same_bytes, the_error, write_problem
from solver.engine.test_kernels import shaped

SIZE = (37, 151)


def terms(seed):
    """Fields that are hard to sum, by their names."""
    noise = np.random.default_rng(seed)
    plain, spike = noise.uniform(-1, 1, SIZE), noise.uniform(0, 1e-17, SIZE)
    spike[seed % 37, 5] = 1
    return {
        "plain": plain,
        "spike": spike,
        "wide": -np.abs(plain) * 10.0 ** noise.integers(-300, 300, SIZE),
        "subnormal": plain * 1e-310,
        "cancelling": plain - plain[::-1] + 1e-9 * spike,
    }


def sums(fields):
    """Each field's sum steers a copy of itself, so a GPU on its own works it out too."""
    return {
        "grid": {"size": SIZE},
        "fields": {name: {"init": values} for name, values in fields.items()},
        "scalars": {f"of_{name}": f"total({name})" for name in fields},
        "update": "\n".join(f"{name}' = of_{name}" for name in fields),
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


def check(solver, seed, *options, **how):
    fields = terms(seed)
    result = solver.solve(sums(fields), *options, **how)
    recorded = np.loadtxt(solver.folder / "problem/scalars.csv", delimiter=",", skiprows=1)[0, 2:]
    for (name, values), found in zip(fields.items(), recorded, strict=True):
        exact = math.fsum(values.ravel())
        assert abs(found - exact) <= math.ulp(exact), name
        assert (result.arrays[name] == found).all(), name
    return result


@seeds(1, slow=3)
def test_a_sum_is_within_a_unit_of_the_exact_one_on_any_ranks(cpu, seed):
    assert_same_bytes(check(cpu, seed, "--devices", "cpu,cpu", ranks=3), check(cpu, seed))


@seeds(1, gpu=4)
def test_a_gpu_has_the_same_sums(gpu, cpu, seed):
    assert_same_bytes(check(gpu, seed), check(cpu, seed))


def hard_to_norm(seed):
    """Changes whose squares span many bins, at either end of the range or in its middle."""
    noise, (precision, decades) = np.random.default_rng(seed), [("f32", 30), ("f64", 150)][seed % 2]
    size, top = (60, [700, 1203][seed % 4 < 2]), [decades, 3, -decades + 2][seed % 3]
    sizes = 10.0 ** (top - np.minimum(noise.exponential(8, size), decades + top))
    # Rows that grow make a thread raise its bins again and again.
    values = noise.uniform(-1, 1, size) * sizes * np.logspace(-12, 0, size[0])[:, None]
    return {
        "grid": {"size": size},
        "precision": precision,
        "fields": {"u": {"init": values, "boundary": {"all": 0}}},
        "update": "u' = u[0, 1] - u[-1, 0]",
        "monitor": {"field": "u", "norm": "l2", "every": 1},
        "steps": 6,
        "output": {"fields": ["u"], "formats": ["npy"]},
    }


@seeds(2, slow=4)
def test_an_l2_norm_is_that_of_the_exact_sum_on_any_ranks_and_depth(cpu, seed):
    problem = hard_to_norm(seed)
    alone = cpu.check(problem, "--fuse", 1)
    assert_same_bytes(cpu.solve(problem, "--fuse", 3, "--split", "1x3", ranks=3), alone)
    assert_same_bytes(cpu.solve(problem, "--split", "1x2", "--devices", "cpu,cpu", ranks=2), alone)


@seeds(1, slow=3, gpu=6)
def test_a_gpu_has_the_same_l2_norm(gpu, cpu, seed):
    problem, expected = hard_to_norm(seed), cpu.solve(hard_to_norm(seed))
    assert_same_bytes(gpu.solve(problem, "--fuse", 1), expected)
    assert_same_bytes(
        shaped(gpu, problem, [0, 1, 3, 2][seed % 4]).solve(problem, "--fuse", 3), expected
    )
    if seed % 4 == 0:
        whole_terms = {"GRIDLOOM_FUSED_TILE": "flat=0,rows=1,warps=1,turns=3,cells=8,chunk=17"}
        assert_same_bytes(gpu.but(env=whole_terms).solve(problem, "--fuse", 4), expected)


@seeds(1, gpu=2)
def test_an_l2_norm_on_a_gpu_shows_an_overflow(gpu, seed):
    problem = {"grid": {"size": 300}, "fields": {"u": {"init": "1e200 * (i == 77)"}}, "steps": 1}
    problem |= {"update": "u' = -u", "monitor": {"field": "u", "norm": "l2"}}
    assert gpu.solve(problem | {"grid": {"size": 300 + seed}}).changes == {0: math.inf}


@seeds(2, gpu=4)
def test_a_norm_on_a_gpu_shows_a_nan(gpu, seed):
    problem = {
        "grid": {"size": [8, 40]},
        "precision": ["f32", "f64"][seed % 2],
        "fields": {"u": {"init": 1}},
        "update": "u' = if(step == 1 and i == 3 and j == 5, sqrt(-u), step + 2)",
        "monitor": {"field": "u", "norm": ["max", "l2"][seed % 4 // 2], "every": 1},
        "steps": 4,
    }
    changes = gpu.solve(problem, "--fuse", 4).changes
    assert [math.isnan(changes[step]) for step in range(4)] == [False, True, True, False]


def test_a_reduction_of_the_node_itself_is_no_trip_of_its_own(gridloom, tmp_path):
    def kernels(dt):
        problem = {"grid": {"size": 64}, "fields": {"u": {"init": 1}}, "scalars": {"dt": dt}}
        file = write_problem(problem | {"update": "u' = u + dt", "steps": 9}, tmp_path / "a.yaml")
        return [
            one["name"] for one in json.loads(gridloom("check", file, "--json").stdout)["kernels"]
        ]

    assert kernels("1 / maximum(u)") == ["stage 1 and a reduction"]
    assert kernels("1 / maximum(u[1])") == ["reduction", "stage 1"]


@pytest.mark.parametrize("where", ["cpu", "emulated", pytest.param("card", marks=pytest.mark.gpu)])
def test_no_reduction_hides_what_is_not_finite(request, where):
    solver = request.getfixturevalue(where)
    cases = {
        "total(1 / u)": "inf",
        "total(-1 / u)": "-inf",
        "total(1 / u - 1 / (u - 5))": "NaN",
        "maximum(sqrt(u - 1))": "NaN",
        "minimum(-1 / u)": "-inf",
        "minimum(-u * 0.5 * (u < 0))": "0e0",
    }
    scalars = {f"s{number}": text for number, text in enumerate(cases)}
    problem = {"grid": {"size": 300}, "fields": {"u": {"init": "i"}}, "scalars": scalars}
    solver.solve(problem | {"update": "u' = u", "steps": 0, "output": {"formats": []}})
    row = (solver.folder / "problem/scalars.csv").read_text().splitlines()[1]
    assert row.split(",")[2:] == list(cases.values())


def test_the_host_does_not_wait_for_each_step_of_a_lone_gpu(emulated):
    def waits(steps, dt):
        report = emulated.folder / "report"
        problem = {"grid": {"size": 8}, "fields": {"u": {"init": 1}}, "scalars": {"dt": dt}}
        problem |= {"update": "u' = u + dt", "steps": steps, "output": {"formats": []}}
        emulated.but(env={"EMULATOR_REPORT": report}).solve(problem)
        return int(report.read_text().splitlines()[-1].split()[0])

    assert waits(90, "exp(-maximum(u))") - waits(10, "exp(-maximum(u))") < 80 / 2


@seeds(1, gpu=1)
def test_a_gpu_stops_at_the_step_whose_dt_is_bad(gpu, seed):
    problem = {
        "grid": {"size": 40 + seed},
        "fields": {"u": {"init": 37.5}},
        "scalars": {"dt": "sqrt(minimum(u))"},
        "update": "u' = u - 1",
        "steps": 500,
    }
    assert "`dt` of problem is NaN at step 38," in the_error(gpu.start(problem, status=1))
