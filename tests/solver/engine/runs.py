"""Runs problems through the built `gridloom`, and holds what it writes against an `Outcome`."""

import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np

import harness
from solver.engine.evaluator import Outcome, evaluate


@dataclasses.dataclass
class Result(Outcome):
    """`record` is run.json."""

    record: dict = dataclasses.field(default_factory=dict)


def read_result(folder):
    arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    monitor = folder / "monitor.csv"
    rows = [row.split(",") for row in monitor.read_text().split()[1:]] if monitor.exists() else []
    record = json.loads((folder / "run.json").read_text())
    return Result(
        arrays, {int(step): float(change) for step, change in rows}, record["steps"], record
    )


def write_problem(problem, path):
    """JSON is YAML too, and needs no package that a GPU node might lack."""
    numbers = itertools.count()

    def save(array):
        file = path.with_suffix(f".{next(numbers)}.npy")
        np.save(file, array)
        return {"file": file.name}

    path.write_text(json.dumps(problem, indent=1, default=save))
    return path


def assert_same_bytes(found, expected):
    assert (found.steps, found.changes) == (expected.steps, expected.changes)
    assert sorted(found.arrays) == sorted(expected.arrays)
    for name, array in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, name)
        assert found.arrays[name].tobytes() == array.tobytes(), f"{name} differs in a zero's sign"


def assert_follows(found, expected, problem, exact=True):
    """NumPy's fields are matched exactly in an exact problem, and all else to rounding."""
    assert found.steps == expected.steps
    assert sorted(found.arrays) == sorted(expected.arrays)
    epsilon = 2.0 ** (-23 if problem.get("precision") == "f32" else -52)
    for name, array in expected.arrays.items():
        assert (found.arrays[name].dtype, found.arrays[name].shape) == (array.dtype, array.shape)
        roundings = (8 if name in problem.get("probes", {}) else 0) if exact else 300
        allowed = roundings * epsilon * max(1, np.abs(array).max())
        np.testing.assert_allclose(found.arrays[name], array, 0, allowed, False, name)
    assert list(found.changes) == list(expected.changes)
    if exact and expected.changes:
        changes = [list(outcome.changes.values()) for outcome in (found, expected)]
        np.testing.assert_allclose(*changes, 2.0**-52 if problem["monitor"]["norm"] == "l2" else 0)


@dataclasses.dataclass(frozen=True)
class Solver:
    """A `gridloom`, the MPI that starts it, and a folder to work in."""

    folder: Path
    program: tuple
    mpi: harness.Mpi
    env: dict = dataclasses.field(default_factory=dict)
    devices: str = "cpu"

    def but(self, **changes):
        return dataclasses.replace(self, **{**changes, "env": self.env | changes.get("env", {})})

    def command(self, problem, *options, name="problem"):
        """`problem` is a dictionary, a path or a built-in's name."""
        if isinstance(problem, dict):
            problem = write_problem(problem, self.folder / f"{name}.yaml")
        devices = [] if "--devices" in options else ["--devices", self.devices]
        return [*self.program, "run", problem, "--out", self.folder / name, *devices, *options]

    def start(self, problem, *options, ranks=1, **how):
        """The finished process, with the options of `harness.run`."""
        command = self.command(problem, *options)
        if ranks == 1:
            return harness.run(*command, env=self.mpi.env | self.env, cwd=self.folder, **how)
        return self.mpi.run(ranks, *command, env=self.env, cwd=self.folder, **how)

    def start_together(self, *commands, **how):
        """`mpirun -n RANKS COMMAND : ...`, from pairs of the two."""
        line = [word for ranks, command in commands for word in (":", "-n", ranks, *command)]
        return self.mpi.run(*line[2:], env=self.env, cwd=self.folder, **how)

    def solve(self, problem, *options, ranks=1, **how):
        self.start(problem, *options, ranks=ranks, **how)
        return self.result()

    def result(self, name="problem"):
        return read_result(self.folder / name)

    def check(self, problem, *options, ranks=1):
        """Solves an exact problem, and fails unless NumPy gets the same."""
        result = self.solve(problem, *options, ranks=ranks)
        assert_follows(result, evaluate(problem), problem)
        return result


def the_error(process):
    """The one error message of a run, however many ranks it had."""
    assert process.stderr.count("error:") == 1, process.stderr
    assert "panicked" not in process.stderr and "Segmentation" not in process.stderr, process.stderr
    return process.stderr[process.stderr.index("error:") :]


def iterations(run):
    """Those of its first solve."""
    return run.record["solves"][0]["iterations"]


def assert_same_solve(found, expected):
    assert_same_bytes(found, expected)
    assert found.record["solves"] == expected.record["solves"]
