"""scripts/setup.sh and `make run` on a system that has only apt, make and Rust."""

import os
import shutil
import sys

import pytest

import compiled
import harness
from containers import standins
from containers.engine import NO_GPU, docker

pytestmark = pytest.mark.containers

# Stands for a GPU node: `nvidia-smi --format=... --query-gpu=FIELD`.
NVIDIA_SMI = """#!/bin/sh
case $2 in *driver_version) echo {driver} ;; *compute_cap) echo {capability} ;; esac
"""


@pytest.fixture(scope="module")
def machine(debian):
    script = f"""
        {standins.APT} make sudo
        useradd --create-home guest
        useradd --create-home admin
        echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
    """
    return standins.derive("fresh", debian, script)


def shell(machine, user, script, *options, status=0):
    mounts = {harness.ROOT: "/src", harness.BIN: "/built", standins.rust_toolchain(): "/rust"}
    volumes = [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    script = (
        f"PATH=/rust/bin:$PATH; cd; cp -r /src/Makefile /src/Cargo.toml /src/scripts .\n{script}"
    )
    run = ["run", "--rm", "--user", user, *NO_GPU, *volumes, *options, machine]
    return docker(*run, "sh", "-ec", script, status=status, timeout=1200)


def test_an_ordinary_user_gets_mpi_libclang_and_nvrtc_and_then_a_picture(machine, tmp_path):
    stub = tmp_path / "nvidia-smi"
    stub.write_text(NVIDIA_SMI.format(driver="580.65.06", capability="9.0"))
    stub.chmod(0o755)
    script = """
        PATH=/gpu:$PATH scripts/setup.sh gridloom
        ls .local/share/gridloom/nvrtc/nvidia/cu13/lib/libnvrtc.so.13
        echo 'second time:' >&2; PATH=/gpu:$PATH scripts/setup.sh gridloom; echo done >&2
        make run RANKWISE_BIN=/built ARGS='--set steps=20'
        test -s out/wave2d/u.png
    """
    certificates = "--env=PIP_CERT=/etc/ssl/certs/ca-certificates.crt"
    result = shell(machine, "admin", script, f"--volume={stub}:/gpu/nvidia-smi:ro", certificates)
    assert "setup: installing openmpi-bin libopenmpi-dev libclang-dev gcc" in result.stderr
    assert "second time:\ndone" in result.stderr
    assert "out/wave2d/u.png" in result.stdout
    assert "Read -1" not in result.stderr


def test_root_gets_only_a_linker_for_the_launcher(machine):
    script = "scripts/setup.sh rankwise; command -v cc; ! command -v mpirun"
    assert "setup: installing gcc libc6-dev\n" in shell(machine, "root", script).stderr


def test_a_user_without_sudo_is_told_what_to_ask_for(machine):
    result = shell(machine, "guest", "make build", status=2)
    assert "Ask an administrator to run: apt-get install openmpi-bin" in result.stderr


@pytest.fixture(scope="module")
def make_run(tmp_path_factory):
    """Runs `make run` in a new checkout, between two scripts, and returns what was printed.

    To save minutes, our crates are not optimised, and the machines share those that need neither
    MPI nor libclang, starting from this machine's. Each builds the mpi crate and gridloom itself.
    """
    release = tmp_path_factory.mktemp("release")
    compiled.copy(harness.BIN, release)
    home = compiled.CARGO_HOME

    def run(machine, before, after, *options):
        script = f"""
            cp -a /src/Cargo.lock /src/README.md /src/LICENSE-* /src/crates .
            mkdir .cargo target
            cp scripts/unoptimised.toml .cargo/config.toml; ln -s /compiled target/release
            export CARGO_NET_OFFLINE=true CARGO_HOME='{home}'
            sudo chown -R admin /compiled; sudo chown admin "$CARGO_HOME" "$CARGO_HOME/.."
            export PIP_CERT=/etc/ssl/certs/ca-certificates.crt
            (
                {before}
                make run ARGS='--set steps=20'
            )
            head -c 4 out/wave2d/u.png | grep -q PNG
            {after}
        """
        shared = [f"--volume={home}/registry:{home}/registry:ro", f"--volume={release}:/compiled"]
        result = shell(machine, "admin", script, *shared, *options)
        assert "Compiling mpi-sys" in result.stderr
        return result.stdout + result.stderr

    yield run
    shutil.rmtree(release)


def test_make_run_with_llvm_alone(machine, make_run):
    with_llvm = standins.derive("llvm", machine, f"{standins.APT} llvm")
    printed = make_run(with_llvm, "llvm-config --version", "")
    assert "setup: installing openmpi-bin libopenmpi-dev libclang-dev gcc" in printed


def test_make_run_with_a_conda_environment_active(machine, make_run):
    prefix, micromamba = harness.rig("openmpi5"), harness.tool("micromamba").resolve()
    mounts = [f"--volume={prefix}:{prefix}:ro", f"--volume={micromamba}:/bin/micromamba:ro"]
    activate = f'eval "$(micromamba shell activate --shell posix --prefix {prefix})"'
    afterwards = """
        ldd target/release/gridloom
        target/release/rankwise run -n 2 -- gridloom run heat2d --set steps=2
    """
    printed = make_run(machine, activate, afterwards, *mounts)
    assert "setup: installing libclang-dev gcc libc6-dev\n" in printed
    assert printed.count("setup: installing") == 1
    assert f"=> {prefix}/lib/libmpi.so.40" in printed


# Each takes minutes, and tests/packages/test_setup.py holds their decisions in seconds.
if os.environ.get("RANKWISE_TEST_ALL_MACHINES"):

    def test_make_run_with_only_mpich(machine, make_run):
        with_mpich = standins.derive("mpich", machine, f"{standins.APT} mpich")
        afterwards = "ldd target/release/gridloom; ! command -v ompi_info"
        printed = make_run(with_mpich, "", afterwards)
        assert "setup: installing mpich libmpich-dev\n" in printed
        assert "libmpich.so.12 => /" in printed

    def test_make_run_on_a_login_node(machine, make_run, tmp_path):
        options = nvidia_smi(tmp_path, "#!/bin/sh\necho 'No devices were found'; exit 6\n")
        printed = make_run(machine, "", "ls .local/share/gridloom/nvrtc/*/*/lib", options)
        assert "libnvrtc-builtins.so.12.9" in printed

    def test_make_run_with_an_nvrtc_too_old_for_the_card(machine, make_run, tmp_path):
        old = ["--no-deps", "--target", tmp_path / "old", "nvidia-cuda-nvrtc-cu12==12.4.*"]
        harness.run(sys.executable, "-m", "pip", "install", *old, timeout=600)
        toolkit = f"--volume={tmp_path}/old/nvidia/cuda_nvrtc/lib:/usr/local/cuda/lib64:ro"
        card = nvidia_smi(tmp_path, NVIDIA_SMI.format(driver="570.86.10", capability="12.0"))
        printed = make_run(machine, "", "ls .local/share/gridloom/nvrtc/*/*/lib", toolkit, card)
        assert "NVRTC 12.4 is in /usr/local/cuda/lib64" in printed
        assert "libnvrtc-builtins.so.12.9" in printed

    def nvidia_smi(folder, script):
        (folder / "nvidia-smi").write_text(script)
        (folder / "nvidia-smi").chmod(0o755)
        return f"--volume={folder}/nvidia-smi:/usr/bin/nvidia-smi:ro"
