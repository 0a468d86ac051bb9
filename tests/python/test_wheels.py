"""The wheels, each installed in a new environment away from the checkout."""

import contextlib
import fcntl
import json
import os
import shutil
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

import compiled
import harness
from python.samples import plate, results, written

pytestmark = pytest.mark.slow

MPIS = ["system", "openmpi5", "mpich", "mpich5"]
NAMES = {"system": "Open MPI v4", "openmpi5": "Open MPI v5", "mpich": "MPICH", "mpich5": "MPICH"}
SOLVE = """
import gridloom
sim = gridloom.Simulation("problem.yaml", devices="cpu"{})
sim.run()
sim.save("module")
"""


def new_environment(folder, *packages, **options):
    harness.run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    harness.run(*pip, "install", "--quiet", "--no-compile", *packages, **options)
    return folder / "bin"


@contextlib.contextmanager
def build_folder():
    """That of `make test-cluster`, which has the dependencies. One test builds there at a time."""
    harness.tool("mpicc.mpich")
    folder = compiled.TARGET / "mpich"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "tests.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `bin` of an environment that all workers share. The wheel lies two folders above.

    It is as `make wheels` builds it, but unoptimised where `make module` has not built it already.
    """
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "wheel"
    with build_folder():
        if not (home / "an env/bin/gridloom").exists():
            build = [sys.executable, harness.ROOT / "scripts/wheels.py", home, "--profile=dev"]
            first = ["--first", harness.built("libgridloom_python.so")]
            wheel = harness.run(*build, *first, timeout=3000).stdout.strip()
            new_environment(home / "an env", f"{wheel}[cuda12]", "mpi4py", timeout=900)
    return home / "an env/bin"


@pytest.fixture
def expected(gridloom, tmp_path):
    gridloom("run", written(plate(), tmp_path), "--devices=cpu", "--out=expected")
    return results(tmp_path / "expected")


def report(folder):
    return json.loads((folder / "run.json").read_text())


@pytest.fixture
def without_mpi():
    """A command's start, in whose mount namespace the system's MPI libraries are empty files."""
    listing = harness.run(harness.tool("ldconfig"), "-p").stdout.split()
    files = {os.path.realpath(word) for word in listing if "/libmpi" in word}
    hide = "".join(f"mount --bind /dev/null {file}\n" for file in files)
    return [
        harness.tool("unshare"),
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        f'{hide}exec "$@"',
        "sh",
    ]


def test_one_rank_needs_no_mpi_and_several_are_refused(installed, without_mpi, expected, tmp_path):
    def run(*command, **options):
        return harness.run(*without_mpi, *command, cwd=tmp_path, **options)

    run(harness.built("gridloom"), "--version", status=127)
    command = [installed / "gridloom", "run", "problem.yaml", "--devices=cpu"]
    run(*command, "--out=command")
    run(*command, "--out=one", env={"PMI_RANK": 0, "PMI_SIZE": 1})
    run(installed / "python", "-c", SOLVE.format(""))
    for folder in ("command", "one", "module"):
        assert results(tmp_path / folder) == expected
        assert report(tmp_path / folder)["versions"]["mpi"] == "none"

    several = {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 2}
    for start in (command, [installed / "python", "-c", SOLVE.format("")]):
        assert "no MPI library for it was found" in run(*start, env=several, status=1).stderr
    assert "no MPI library" in run(*command, "--halo=cuda-aware", status=1).stderr


@pytest.mark.parametrize("name", MPIS)
def test_the_command_and_the_module_run_under_each_mpi(installed, expected, tmp_path, name):
    mpi = harness.mpi(name)
    arguments = ["run", "problem.yaml", "--devices=cpu", "--out=command"]
    mpi.run(3, installed / "gridloom", *arguments, cwd=tmp_path)
    mpi.run(3, installed / "python", "-c", SOLVE.format(""), cwd=tmp_path)
    for folder in (tmp_path / "command", tmp_path / "module"):
        assert results(folder) == expected
        assert report(folder)["ranks"] == 3
        assert report(folder)["versions"]["mpi"].startswith(NAMES[name])


@pytest.mark.parametrize("name", ["system", "mpich5"])
def test_a_part_of_mpi4pys_world_solves_under_either_abi(installed, expected, tmp_path, name):
    text = "from mpi4py import MPI\npart = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank > 0)\n"
    text += "if part.size == 2:" + textwrap.indent(SOLVE.format(", comm=part"), "    ")
    mpi = harness.mpi(name)
    env = {} if name == "system" else {"LD_LIBRARY_PATH": harness.rig(name) / "lib"}
    mpi.run(3, installed / "python", "-c", text, cwd=tmp_path, env=env)
    assert results(tmp_path / "module") == expected
    assert report(tmp_path / "module")["ranks"] == 2


@pytest.mark.parametrize(
    ("launcher", "library"), [("system", "libmpich.so.12"), ("mpich", "libmpi.so.40")]
)
def test_a_launcher_of_another_mpi_is_an_error(installed, tmp_path, launcher, library):
    written(plate(), tmp_path)
    env = {"GRIDLOOM_LIBMPI": library, "OMPI_MCA_ess_singleton_isolated": 1}
    for command in (["gridloom", "run", "problem.yaml"], ["python", "-c", SOLVE.format("")]):
        start = [installed / command[0], *command[1:]]
        failed = harness.mpi(launcher).run(2, *start, cwd=tmp_path, env=env, status=None)
        assert failed.returncode != 0 and "but MPI sees only 1" in failed.stderr
        assert [path.name for path in tmp_path.iterdir()] == ["problem.yaml"]


def test_rankwise_launches_the_command_and_a_signal_leaves_a_checkpoint(installed, tmp_path):
    small = ["jacobi2d", "--set=grid.size=[16,16]", "--devices=cpu"]
    launch = [harness.built("rankwise"), "run", "-n", 2, "--", installed / "gridloom", "run"]
    harness.run(*launch, *small, "--set=steps=9", cwd=tmp_path, env=harness.SHARED_MEMORY_ONLY)
    assert report(tmp_path / "out/jacobi2d")["ranks"] == 2
    doctor = [harness.built("rankwise"), "doctor", installed / "gridloom"]
    assert "takes the MPI of its launcher" in harness.run(*doctor, status=None).stdout
    stop = """
        set -m; "$@" &
        until [ -e long/gridloom.checkpoint ]; do sleep 0.1; done
        kill -INT $!; wait $!
    """
    endless = [*small, "--set=steps=1e12", "--checkpoint-every=1000", "--out=long"]
    command = ["bash", "-c", stop, "bash", installed / "gridloom", "run", *endless]
    assert "Traceback" not in harness.run(*command, cwd=tmp_path, status=75).stderr


def test_the_extra_brings_an_nvrtc_that_is_found(installed, tmp_path):
    hidden = dict.fromkeys(["GRIDLOOM_NVRTC", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"])
    env = hidden | {"XDG_DATA_HOME": tmp_path, "GRIDLOOM_CACHE": tmp_path, "LD_DEBUG": "files"}
    done = harness.run(installed / "gridloom", "check", "jacobi2d", "--compile=sm_90", env=env)
    assert "site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12" in done.stderr


def test_the_wheel_has_types_and_licences_and_names_no_mpi(installed):
    (wheel,) = installed.parents[1].glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        record = archive.read(next(name for name in names if name.endswith("RECORD"))).decode()
    assert "-cp310-abi3-manylinux_" in wheel.name
    assert {"py.typed", "_native.pyi", "LICENSE-MIT"} <= {Path(name).name for name in names}
    assert sorted(line.split(",")[0] for line in record.splitlines()) == sorted(names)
    libraries = list(installed.parent.glob("lib/*/site-packages/gridloom/**/*.so"))
    assert len(libraries) == 3
    assert "libmpi" not in harness.run("readelf", "--dynamic", *libraries).stdout


def test_pip_installs_both_from_git(tmp_path):
    """Unoptimised, and as on a machine that has only MPICH."""
    copy, git = tmp_path / "repository", harness.tool("git")
    for name in ("crates", "python", "scripts"):
        shutil.copytree(harness.ROOT / name, copy / name, symlinks=True)
    for pattern in ("Cargo.*", "LICENSE-*", "README.md", "pyproject.toml", ".gitignore"):
        for file in harness.ROOT.glob(pattern):
            shutil.copy(file, copy)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "--message=all"]):
        harness.run(git, *step, cwd=copy)

    url = f"git+{copy.as_uri()}"
    unoptimised = ["-Cprofile=dev", "-Cbuild-args=--profile=dev"]
    packages = [url, f"{url}#subdirectory=crates/launcher", *unoptimised]
    with build_folder() as folder:
        compiled.copy(compiled.TARGET / "packages/debug", folder / "debug")
        env = {"CARGO_TARGET_DIR": folder, "MPICC": "mpicc.mpich", "OTHER_MPICC": ""}
        commands = new_environment(tmp_path / "env", *packages, env=env, timeout=3000)

    written(plate(), tmp_path)
    solve = [commands / "gridloom", "run", "problem.yaml", "--devices=cpu", "--out=command"]
    harness.mpi("mpich").run(2, commands / "rankwise", "bind", "--", *solve, cwd=tmp_path)
    harness.run(commands / "python", "-c", SOLVE.format(""), cwd=tmp_path)
    assert results(tmp_path / "module") == results(tmp_path / "command")
    refused = harness.mpi().run(2, *solve, cwd=tmp_path, status=1)
    assert "built where there was no Open MPI" in refused.stderr
