"""Runs of one small problem, to its end or to a signal."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import harness
from solver.store.ripple import PROBLEM


@pytest.fixture(autouse=True)
def problem(tmp_path):
    (tmp_path / "p.yaml").write_text(PROBLEM)
    np.save(tmp_path / "v.npy", np.random.default_rng(2).uniform(1, 2, (23, 17)))


@pytest.fixture
def run(gridloom):
    def run(out, *options, devices="cpu", **how):
        return gridloom("run", "p.yaml", "--devices", devices, "--out", out, *options, **how)

    return run


@pytest.fixture
def start(tmp_path):
    """Starts a run into `broken`, and returns once the file `until` is there."""
    started = []

    def start(*options, ranks=None, under=(), until="gridloom.unfinished/u.001000.npy"):
        mpi = harness.mpi()
        command = [mpi.mpirun, "-n", str(ranks)] if ranks else [*under]
        command += [harness.built("gridloom"), "run", "p.yaml", "--out", "broken", *options]
        process = subprocess.Popen(
            [*command, "--devices", "cpu"],
            cwd=tmp_path,
            env=harness.environment(mpi.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        awaited = tmp_path / "broken" / until
        harness.wait_until(lambda: awaited.exists() or process.poll() is not None, until)
        assert process.poll() is None, process.stderr.read()
        return process

    yield start
    for process in started:
        if process.poll() is None:
            harness.stop(process)


@pytest.fixture(scope="session")
def killer(tmp_path_factory):
    library = tmp_path_factory.mktemp("killer") / "killer.so"
    harness.run("gcc", "-shared", "-fPIC", Path(__file__).with_name("killer.c"), "-o", library)
    return library


@pytest.fixture
def kill(run, killer):
    """Runs until a file is to be staged as `at`, or until change number `at` of a file's name."""

    def kill(at, out, *options, status=-signal.SIGKILL):
        return run(out, *options, env={"LD_PRELOAD": killer, "KILL_AT": at}, status=status)

    return kill
