"""An HPC Container Maker recipe: NVIDIA's HPC SDK, with rankwise beside your own program.

From the top of the checkout:

    hpccm --recipe containers/hpc_sdk.py > Dockerfile.sdk
    hpccm --recipe containers/hpc_sdk.py --format singularity --singularity-version 3.2 > sdk.def

`--userarg sdk=IMAGE rust=IMAGE` picks other bases. Add your program at the end of this file.
"""

from typing import TYPE_CHECKING, Any

from hpccm.building_blocks import packages
from hpccm.primitives import baseimage, comment, copy, environment, shell

if TYPE_CHECKING:  # hpccm defines these before it runs a recipe.
    USERARG: dict[str, str] = {}
    Stage0: Any = None
    Stage1: Any = None

SDK = USERARG.get("sdk", "nvcr.io/nvidia/nvhpc:25.11-devel-cuda_multi-ubuntu22.04")
RUST = USERARG.get("rust", "rust:1.95-bookworm")

Stage0 += baseimage(image=RUST, _as="build", _distro="ubuntu22")
Stage0 += copy(files={name: f"/src/{name}" for name in ("Cargo.toml", "Cargo.lock", "crates")})
Stage0 += shell(
    commands=[
        "cd /src",
        "cargo build --release --locked --bin rankwise",
        "mv target/release/rankwise /rankwise",
        "rm -r target",
    ]
)

Stage1 += baseimage(image=SDK, _distro="ubuntu22")
Stage1 += packages(ospackages=["gdb", "openssh-client"])
Stage1 += copy(_from="build", src="/rankwise", dest="/usr/local/bin/rankwise")

# The mpirun on the SDK's PATH picks a build by the driver's version, and a build has no driver.
# HPC-X was also moved after it was built, so it cannot find its own files without OPAL_PREFIX.
Stage1 += comment("Use the SDK's HPC-X for its newest CUDA, with no module or login shell")
Stage1 += shell(
    commands=[
        "hpcx=$(ls -dv /opt/nvidia/hpc_sdk/Linux_*/*.*/comm_libs/*.*/hpcx/hpcx-* | tail -n 1)",
        'test -x "$hpcx/ompi/bin/mpirun"',
        'ln -s "$hpcx" /opt/hpcx',
        "ls -d /opt/hpcx/*/lib > /etc/ld.so.conf.d/hpcx.conf",
        "ldconfig",
    ]
)
Stage1 += environment(
    variables={"OPAL_PREFIX": "/opt/hpcx/ompi", "PATH": "/opt/hpcx/ompi/bin:$PATH"}
)

# Your program goes here, for example:
#   Stage1 += copy(src="solver.f90", dest="/src/solver.f90")
#   Stage1 += shell(commands=["mpifort -acc -gpu=ccall /src/solver.f90 -o /usr/local/bin/solver"])
