"""Fixtures that every end-to-end test may use, and the rule on skipping."""

import fcntl
import functools
import os
import signal
from pathlib import Path

import pytest

import harness

pytest.register_assert_rewrite(
    "solver.engine.runs", "solver.shots.field", "solver.store.drift", "solver.store.ripple"
)

# Under nohup or in the background some signals are ignored, and every child would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def rankwise(tmp_path):
    """Runs the built `rankwise` in the test's own folder, with the options of `harness.run`."""
    return functools.partial(harness.run, harness.built("rankwise"), cwd=tmp_path)


@pytest.fixture
def gridloom(tmp_path):
    """Runs the built `gridloom` likewise: by itself, or under mpirun when given `ranks`."""

    def run(*arguments, ranks=None, **options):
        start = harness.run if ranks is None else functools.partial(harness.mpi().run, ranks)
        return start(harness.built("gridloom"), *arguments, **{"cwd": tmp_path, **options})

    return run


@pytest.fixture
def mpirun(tmp_path):
    """`mpirun(4, program, ...)` with the system's MPI, in the test's own folder."""
    return functools.partial(harness.mpi().run, cwd=tmp_path)


@pytest.fixture(scope="session")
def mpich_gridloom():
    """A `gridloom` that is linked against Debian's MPICH."""
    default = harness.ROOT / "target/mpich/debug/gridloom"
    path = Path(os.environ.get("RANKWISE_TEST_MPICH_GRIDLOOM") or default).resolve()
    if not path.exists():
        pytest.skip(f"{path} is missing: run `make test-cluster`")
    return path


@pytest.fixture(scope="session")
def gpus():
    return harness.gpus() or pytest.skip("this machine has no NVIDIA GPU")


@pytest.fixture(autouse=True)
def _gpu_tests_need_a_gpu(request, tmp_path_factory):
    """They may share it, except that one marked `whole_gpu` runs alone."""
    if not request.node.get_closest_marker("gpu"):
        yield
        return
    request.getfixturevalue("gpus")
    alone = request.node.get_closest_marker("whole_gpu")
    with open(tmp_path_factory.getbasetemp().parent / "gpu.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


def _refuse_skip(report):
    """CI installs everything but a GPU, so any other skip there is a test lost by accident."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"only GPU tests may skip when CI=true. {report.longrepr[2]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        _refuse_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _refuse_skip(report)
    return report
