"""Local stand-ins for the Dockerfile's bases, so that the tests need no registry.

Each is Debian plus what the Dockerfile relies on in the real base. They take this host's package
sources and certificates, which therefore stay out of the Dockerfile.
"""

import hashlib
import platform
import shutil
from pathlib import Path

import compiled
import harness
from containers.engine import docker, unique

APT = "apt-get update -qq && apt-get install -qqy --no-install-recommends"


def _tag(name, *recipe):
    """A tag that changes with the recipe, so a stand-in is built once and is never stale."""
    return f"rankwise-test/{name}:{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


def _exists(tag):
    return docker("image", "inspect", tag, status=None).returncode == 0


def derive(name, base, script, mounts=(), env=()):
    """The image that `script` leaves on `base`, with the n-th of `mounts` at /mnt/n meanwhile."""
    tag = _tag(name, base, script, env)
    if not _exists(tag):
        container = unique("build")
        volumes = [f"--volume={path}:/mnt/{n}:ro" for n, path in enumerate(mounts)]
        changes = [f"--change=ENV {setting}" for setting in env]
        try:
            docker("run", "--name", container, *volumes, base, "sh", "-ec", script, timeout=1200)
            docker("commit", *changes, '--change=CMD ["bash"]', container, tag, timeout=600)
        finally:
            docker("rm", "--force", container, status=None)
    return tag


def debian(scratch):
    """The host's own release, with nothing but apt: a fresh machine."""
    apt = Path("/etc/apt")
    found = [apt / "sources.list", *apt.glob("sources.list.d/debian.*")]
    found += apt.glob("sources.list.d/ubuntu.*")
    sources = [path for path in found if path.exists() and path.suffix in (".list", ".sources")]
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    options = [
        "--variant=apt",
        "--include=ca-certificates",
        '--aptopt=Acquire::Languages "none"',
        '--aptopt=Acquire::Retries "3"',
        '--aptopt=Acquire::Check-Valid-Until "false"',
        "--dpkgopt=force-unsafe-io",
        "--customize-hook=upload /etc/ssl/certs/ca-certificates.crt"
        " /usr/local/share/ca-certificates/host.crt",
        '--customize-hook=chroot "$1" update-ca-certificates',
    ]
    tag = _tag("debian", release, options)
    if not _exists(tag):
        archive = scratch / "debian.tar"
        harness.run(harness.tool("mmdebstrap"), *options, release, archive, *sources, timeout=1200)
        docker("import", archive, tag, timeout=600)
        archive.unlink()
    return tag


def cuda(base):
    """nvcr.io/nvidia/cuda: NVRTC in the loader's cache, its variables, and Ubuntu's user."""
    script = """
        mkdir -p /usr/local/cuda/lib64
        cp /mnt/0/libnvrtc.so.* /mnt/0/libnvrtc-builtins.so.* /usr/local/cuda/lib64
        echo /usr/local/cuda/lib64 >/etc/ld.so.conf.d/000_cuda.conf
        ldconfig
        useradd --uid 1000 --create-home ubuntu
    """
    env = ("CUDA_VERSION=13.0.2", "NVIDIA_VISIBLE_DEVICES=all")
    return derive("cuda", base, script, [harness.nvrtc(13).parent], env)


def micromamba(base):
    program = harness.tool("micromamba").resolve()
    return derive("micromamba", base, "cp /mnt/0 /bin/micromamba", [program])


def rust_toolchain():
    return harness.run("rustc", "--print", "sysroot", cwd=harness.ROOT).stdout.strip()


def rust(base, scratch):
    """The official Rust image: a C compiler, and the host's toolchain.

    To save minutes, our crates are not optimised, which changes no result, and the dependencies
    that `make build` compiled lie where the recipes build.
    """
    compiled.copy(harness.BIN, scratch / "release")
    settings = harness.ROOT / "scripts/unoptimised.toml"
    version = harness.run("rustc", "--version", cwd=harness.ROOT).stdout
    script = f"""
        # {_tag("inputs", version, settings.read_text(), sorted(compiled.units(harness.BIN)))}
        {APT} gcc libc6-dev
        cp -a /mnt/0/bin/cargo /mnt/0/bin/rustc /usr/local/bin
        cp -a /mnt/0/lib /usr/local
        install -D /mnt/1 /.cargo/config.toml
        mkdir /src
        cp -a /mnt/2 /src/target
    """
    env = [f"CARGO_HOME={compiled.CARGO_HOME}"]
    tag = derive("rust", base, script, [rust_toolchain(), settings, scratch], env)
    shutil.rmtree(scratch)
    return tag


def hpc_sdk(base):
    """nvcr.io/nvidia/nvhpc: an Open MPI that was moved to where the SDK keeps HPC-X."""
    script = """
        for cuda in 12.9 13.0; do
            mkdir -p /opt/nvidia/hpc_sdk/Linux_x86_64/25.11/comm_libs/$cuda/hpcx/hpcx-2.25.1
        done
        cp -a /mnt/0 /opt/nvidia/hpc_sdk/Linux_x86_64/25.11/comm_libs/13.0/hpcx/hpcx-2.25.1/ompi
    """
    return derive("hpc-sdk", base, script, [harness.rig("openmpi5")])


def hpc_sdk_devel(base):
    """The same to build in, with gfortran for nvfortran.

    As in the real one, HPC-X is an Open MPI 4 with a script in front of mpirun, and only the
    image's ENV finds the compilers' libraries.
    """
    sdk = "/opt/nvidia/hpc_sdk/Linux_x86_64/25.11"
    script = f"""
        {APT} gfortran make gcc-offload-nvptx
        cp /mnt/0 /tmp/micromamba
        /tmp/micromamba create --quiet --yes --root-prefix /tmp/mamba --prefix /build/ompi \
            --override-channels --channel conda-forge openmpi=4.1
        cd /build/ompi
        rm -r /tmp/*mamba lib/libgomp.* lib/libgfortran.* lib/libstdc++.*
        printf '%s = 0\\n' opal_warn_on_missing_libcuda mca_base_component_show_load_errors \
            >etc/openmpi-mca-params.conf
        sed -i 's,/build/ompi,${{prefix}},g' share/openmpi/*-wrapper-data.txt
        mkdir bin/.bin && cp -a bin/orterun bin/mpirun bin/.bin && rm bin/mpirun
        printf '#!/bin/sh\\n"$(dirname "$0")/.bin/mpirun" "$@"\\n' >bin/mpirun
        chmod +x bin/mpirun
        mkdir -p {sdk}/compilers/lib && cd {sdk}
        echo 'void vendor(void) {{}}' | gcc -shared -x c - -o compilers/lib/libvendor.so
        mkdir -p comm_libs/12.9/hpcx/hpcx-2.25.1 comm_libs/13.0/hpcx/hpcx-2.25.1
        mv /build/ompi comm_libs/13.0/hpcx/hpcx-2.25.1
    """
    env = [f"{name}={sdk}/compilers/lib" for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH")]
    env += ["OMPI_CC=gcc", "OMPI_FC=gfortran"]
    return derive("nvhpc", base, script, [harness.tool("micromamba").resolve()], env)
