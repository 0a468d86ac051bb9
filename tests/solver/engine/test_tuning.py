"""Trials of depth and tile. Which wins is up to the machine, and changes no byte."""

import subprocess

import harness
from solver.engine.cases import seeds
from solver.engine.flux_generator import random_fluxes
from solver.engine.generator import random_problem
from solver.engine.runs import assert_same_bytes, the_error


def with_own_cache(solver):
    return solver.but(env={"GRIDLOOM_CACHE": solver.folder / "cache"})


@seeds(2, slow=4)
def test_a_trial_changes_no_byte_and_its_choice_is_kept(cpu, seed):
    problem, solver = random_problem(9000 + seed, stages=2, fusable=True), with_own_cache(cpu)
    results = [
        solver.solve(problem, "--tune", when, ranks=1 + seed % 2)
        for when in ["auto", "on", "on", "off"]
    ]
    assert [result.record["chosen_by"] for result in results] == [
        "model",
        "trial",
        "cache",
        "model",
    ]
    assert results[1].record["fuse"] == results[2].record["fuse"]
    for result in results[1:]:
        assert_same_bytes(result, results[0])


@seeds(0, slow=1, gpu=4)
def test_a_trial_on_a_gpu_changes_no_byte(gpu, cpu, seed):
    problem = random_fluxes(300 + seed, axes=2 + seed // 3, stages=1) | {"steps": 2 + seed}
    found = with_own_cache(gpu).solve(problem, "--tune", "on", ranks=1 + seed % 2)
    assert found.record["chosen_by"] == "trial"
    assert_same_bytes(found, cpu.solve(problem))


def test_a_new_value_of_a_param_needs_no_new_trial(cpu):
    solver, small = (
        with_own_cache(cpu),
        ["heat2d", "--set", "grid.size=[64,64]", "--set", "steps=9"],
    )
    solver.solve(*small, "--tune", "on")
    again = solver.solve(*small, "--tune", "on", "--set", "params.dt=1e-7")
    assert again.record["chosen_by"] == "cache"


def test_a_trial_leaves_a_missing_file_for_the_run_to_name(cpu):
    problem = {"grid": {"size": [40, 40]}, "fields": {"u": {"init": {"file": "gone.npy"}}}}
    problem |= {"update": ["u' = u[1, 0]", "u' = u[0, 1]"], "steps": 9}
    failed = with_own_cache(cpu).start(problem, "--tune", "on", ranks=2, status=2)
    assert "gone.npy" in the_error(failed)


def test_a_trial_ends_with_a_problem_that_ends_at_once(cpu):
    problem = {"grid": {"size": 40}, "fields": {"u": {"init": 1}}, "until": "maximum(u) > 2.5"}
    problem |= {"update": ["u' = u + 2", "u' = u[1] - 1"], "steps": 99}
    for _ in range(2):
        result = with_own_cache(cpu).solve(problem | {"until": "maximum(u) > 0"}, "--tune", "on")
        assert (result.steps, result.record["chosen_by"]) == (0, "model")
    assert with_own_cache(cpu).solve(problem, "--tune", "on").steps == 2


def test_a_long_run_makes_a_trial_unasked(cpu):
    problem = {"grid": {"size": [2048, 2048]}, "fields": {"u": {"init": 1}}, "steps": 10**9}
    problem |= {"update": "u' = (u[1, 0] + u[0, -1]) / 2", "output": {"fields": []}}
    solver = with_own_cache(cpu)
    env = harness.environment(cpu.mpi.env | solver.env)
    command = [str(word) for word in solver.command(problem, name="long")]
    process = subprocess.Popen(command, env=env, start_new_session=True)
    try:
        harness.wait_until(lambda: any(cpu.folder.glob("cache/*.choice")), "the trial's choice")
    finally:
        harness.stop(process)
    assert solver.solve(problem | {"steps": 40}).record["chosen_by"] == "cache"


def test_a_run_of_unknown_length_makes_no_trial_unasked(cpu):
    problem = {"grid": {"size": [2048, 2048]}, "fields": {"u": {"init": 1}}, "time": 2}
    problem |= {"scalars": {"dt": "maximum(u)"}, "update": ["u' = u[1, 0]", "u' = u[0, 1]"]}
    result = with_own_cache(cpu).solve(problem | {"output": {"fields": []}})
    assert (result.steps, result.record["chosen_by"]) == (2, "model")
