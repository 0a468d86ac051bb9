"""Dependencies that one build has compiled, for another that would spend minutes on them.

Cargo judges each copy as it does its own files, and compiles whatever is missing or does not fit.
A copy fits only under the same CARGO_HOME.
"""

import fcntl
import os
import shutil
from pathlib import Path

import harness

CARGO_HOME = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or harness.ROOT / "target")
# Our own crates, and those that need a machine's MPI, libclang and C compiler.
UNDER_TEST = ("gridloom", "rankwise", "mpi-sys", "nvtx-sys")


def units(folder):
    """What was built in a folder such as target/release, each as NAME-HASH."""
    names = (path.name for path in folder.glob(".fingerprint/*"))
    return {name for name in names if not name.startswith(UNDER_TEST)}


def copy(source, destination):
    """Gives one such folder what it lacks of another, if that one exists."""
    if not units(source):
        return
    (destination / "deps").mkdir(parents=True, exist_ok=True)
    with open(source / ".cargo-lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        for unit in units(source) - units(destination):
            for file in source.glob(f"deps/*-{unit.rpartition('-')[2]}.*"):
                shutil.copy2(file, destination / "deps")
            for part in (f"build/{unit}", f".fingerprint/{unit}"):
                if (source / part).exists():
                    shutil.copytree(source / part, destination / part, dirs_exist_ok=True)
