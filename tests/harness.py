"""How the end-to-end tests find and run things: the built commands, MPIs and rigs."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SCHEMES = ROOT / "crates/cli/schemes"
BIN = Path(os.environ.get("RANKWISE_BIN") or ROOT / "target/release").resolve()
RIGS = Path(os.environ.get("RANKWISE_TEST_RIGS") or ROOT / "target/rigs").resolve()

# Lets Open MPI 4 and 5 start more ranks than cores, also as root, with no flag on the command line.
PERMISSIVE_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}
# On one host, looking for network hardware is most of Open MPI's start-up time.
SHARED_MEMORY_ONLY = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^openib,ofi,uct,tcp"}


def run(*command, status=0, env=None, timeout=180, input=None, text=True, **options):
    """Runs a command to its end and returns the CompletedProcess, with its output captured.

    The test fails, showing that output, unless the command exits with `status` (None takes any)
    within `timeout` seconds. `env` is laid over the environment; a value of None removes a name.
    """
    command = [part if isinstance(part, bytes) else str(part) for part in command]
    process = subprocess.Popen(
        command,
        env=environment(env),
        stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace" if text else None,
        start_new_session=True,
        **options,
    )
    try:
        stdout, stderr = process.communicate(input, timeout)
        failure = status not in (None, process.returncode) and f"exited with {process.returncode}"
    except subprocess.TimeoutExpired:
        stop(process)
        stdout, stderr = process.communicate(timeout=30)
        failure = f"was still running after {timeout} s"
    except BaseException:
        stop(process)
        raise
    if failure:
        shown = shlex.join(map(os.fsdecode, command))
        pytest.fail(f"{shown}\n{failure}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def gpu_mib_used():
    """By every process, so a test that looks at it is marked `whole_gpu`."""
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, run("nvidia-smi", *query).stdout.split()))


def environment(changes=None):
    merged = {**os.environ, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def stop(process):
    """Ends a process that leads its own session. TERM comes first, so mpirun ends its ranks."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, ending)
            process.wait(10)


def wait_until(condition, what, timeout=120):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return value


def built(name):
    """The path of one of the project's commands."""
    path = BIN / name
    if not path.exists():
        pytest.fail(f"{path} is missing: run `make build`, or set RANKWISE_BIN", pytrace=False)
    return path


def tool(name):
    """The path of a program on PATH. Skips the test where there is none."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    return Path(path or pytest.skip(f"{name} is not installed"))


def rig(name):
    """The folder of a rig that scripts/rigs.sh installs. Skips the test where it is missing."""
    if not (RIGS / name).is_dir():
        pytest.skip(f"the rig {name} is not installed: run scripts/rigs.sh {name}")
    return RIGS / name


def nvrtc(major):
    """The library file of NVRTC 12 or 13, as GRIDLOOM_NVRTC takes it."""
    return next(rig(f"nvrtc{major}").glob(f"nvidia/*/lib/libnvrtc.so.{major}"))


@dataclass(frozen=True)
class Mpi:
    """One installed MPI. `env` lets it run anywhere, `cc_flags` let its programs find it."""

    name: str
    mpirun: Path
    mpicc: Path
    env: dict = field(default_factory=dict)
    cc_flags: tuple = ()

    def run(self, ranks, *command, env=None, **options):
        """`mpirun -n RANKS COMMAND` on this host, with the options of `run`."""
        return run(self.mpirun, "-n", ranks, *command, env={**self.env, **(env or {})}, **options)

    def compile(self, source, program, *flags):
        compilers = {"OMPI_CC": "gcc", "MPICH_CC": "gcc"}
        run(self.mpicc, source, "-o", program, *self.cc_flags, *flags, env=compilers)
        return program


def mpi(name="system"):
    """`system` (first on PATH), `mpich` (Debian's), or the rigs `openmpi5` and `mpich5`."""
    open_mpi = PERMISSIVE_OPEN_MPI | SHARED_MEMORY_ONLY
    if name == "system":
        return Mpi(name, tool("mpirun"), tool("mpicc"), open_mpi)
    if name == "mpich":
        return Mpi(name, tool("mpirun.mpich"), tool("mpicc.mpich"))
    prefix = rig(name)
    env = open_mpi if name == "openmpi5" else {}
    return Mpi(
        name, prefix / "bin/mpirun", prefix / "bin/mpicc", env, (f"-Wl,-rpath,{prefix}/lib",)
    )


def gpus():
    """The UUIDs of this machine's GPUs."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader", status=None)
    return listing.stdout.split() if listing.returncode == 0 else []
