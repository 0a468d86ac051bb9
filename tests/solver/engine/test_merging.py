"""A pointwise stage is merged into the one before it. `--fuse 1` and the reference of `--compare`
keep the stages as they are written."""

import random

import pytest

from harness import SCHEMES
from solver.engine.cases import seeds
from solver.engine.generator import random_problem, with_only
from solver.engine.runs import assert_same_bytes, write_problem
from solver.engine.scheme_generator import random_scheme
from solver.engine.test_kernels import shaped
from solver.engine.test_passes import kernels
from solver.engine.test_schemes import assert_alike, solve

EXACT = [
    "{u}' = max({u}, -0.25)",
    "{u}' = if(x < 8, 0.5, 1) * {u} + t / 64",
    "{u}' = {u} - dt / 4 * abs({v})",
    "{u}' = {v}\n{v}' = {u} / 2",
    "{u}' = if({u} < {v}, 0.125, {u})",
]
# As one text, each product would be fused with the sum that takes it.
ROUNDED = ["{u}' = 0.9 * {u}", "{u}' = {u} + 0.01", "{u}' = exp(-x^2 / 999) * {u} / (1 + {v}^2)"]


def with_pointwise_stages(problem, seed, forms):
    """Up to two follow each stage, and the first hands a value on through a scratch field."""
    draw, update = random.Random(seed), []
    for number, stage in enumerate(problem["update"]):
        names = [name for name in problem["fields"] if f"{name}' =" in stage]
        u = draw.choice(names)
        if number == 0:
            update += [f"{stage}\nkept' = {u} / 4", f"{u}' = {u} / 2 + kept"]
        else:
            update.append(stage)
        for form in draw.choices(forms, k=draw.randint(0, 2)):
            v = draw.choice(list(problem["fields"]))
            if "{v}'" not in form or (v in names and v != u):
                update.append(form.format(u=u, v=v))
    return problem | {"update": update, "fields": problem["fields"] | {"kept": {}}}


def random_case(seed, exact, **shape):
    problem = random_problem(9600 + seed, exact=exact, fusable=True, **shape)
    problem.get("monitor", {}).pop("until", None)
    problem = with_only(problem, seed) if seed % 3 == 2 else problem
    return with_pointwise_stages(problem, seed, EXACT if exact else EXACT + 2 * ROUNDED)


@seeds(6, slow=24)
def test_merged_stages_follow_numpy(cpu, seed):
    options = [[], ["--fuse", 2], ["--devices", "cpu,cpu"], ["--fuse", 3]][seed % 4]
    cpu.check(random_case(seed, exact=True), *options)


@seeds(6, slow=24)
def test_merging_changes_no_rounding(cpu, seed):
    problem = random_case(100 + seed, exact=False)
    if seed % 2:
        problem["output"]["every"] = 1  # So that a pass is less than a step.
    found = cpu.solve(problem, "--compare", ranks=1 + (seed % 4 == 1))
    assert found.record["compare"]["agree"]
    assert_same_bytes(found, cpu.solve(problem, "--fuse", 1))


@seeds(2, slow=4, gpu=12)
def test_merging_changes_no_rounding_on_a_gpu(gpu, cpu, seed):
    problem = random_case(200 + seed, exact=False, axes=2 + seed // 3 % 2, radius=1)
    if seed % 2:
        found = shaped(gpu, problem, seed // 2).solve(problem, "--fuse", 2)
    else:
        problem["output"]["every"] = 1
        found = gpu.solve(problem)
    assert_same_bytes(found, cpu.solve(problem, "--fuse", 1))


def scheme_case(seed):
    """With a clamp after each sub-step, and a stage that waits for a reduction amid merged ones."""
    problem = random_scheme(700 + seed, axes=2)
    problem["integrator"]["after_each"].append("u' = max(0.99 * u, -0.5)")
    problem["update"] += ["u' = 0.9 * u", "u' = u - mean(u) / 8", "u' = u + 0.01 * level"]
    return problem


@seeds(3, slow=9)
def test_reductions_see_the_same_values_between_merged_stages(cpu, seed):
    problem = scheme_case(seed)
    assert_alike(solve(cpu, problem, "--compare"), solve(cpu, problem, "--fuse", 1))


@seeds(0, slow=2, gpu=4)
def test_so_they_do_on_a_gpu(gpu, cpu, seed):
    problem = scheme_case(seed)
    assert_alike(solve(gpu, problem), solve(cpu, problem, "--fuse", 1))


def test_a_sponge_of_its_own_costs_a_gpu_no_pass(gridloom):
    sets = ["--set", "params.n=512", "--devices", "gpu"]

    def passes(*options):
        found = kernels(gridloom, SCHEMES / "rates/elastic3d.yaml", *sets, *options)
        return [kernel["name"] for kernel in found], sum(kernel["bytes"] for kernel in found)

    assert passes() == (["stages 1 to 2", "stages 3 to 4"], 120)
    assert passes("--fuse", 1) == (["stage 1", "stage 2", "stage 3", "stage 4"], 192)


@pytest.mark.parametrize(
    ("first", "second", "is_merged"),
    [
        ("u' = u[1]", "u' = max(u, 0)", True),
        ("u' = u[1]", "v' = v + u", True),
        ("u' = u[1]", "u' = u[1]", False),
        ("u' = u[1]", "u' = u + v[1]", False),
        ("u' = u[1]", "v' = 2 * v", False),
        ("u' = u[1]; v' = v[1]", "u' = v", False),
        ("u' = u[1]", "u' = exp(u)", False),
        ("u' = exp(u[1])", "u' = max(u, 0)", False),
        ("u' = 2", "v' = v / u", False),
        ("u' = u[1]", "u' = u - mean(u)", False),
    ],
)
def test_only_a_pointwise_stage_that_takes_the_results_is_merged(
    gridloom, tmp_path, first, second, is_merged
):
    problem = {"grid": {"size": 999}, "fields": {"u": {}, "v": {}}, "update": [first, second]}
    file = write_problem(problem | {"boundary": 0, "steps": 1}, tmp_path / "problem.yaml")
    source = gridloom("check", file, "--devices", "gpu", "--cuda").stdout
    assert "stage0(" in source and ("stage1(" not in source) == is_merged
