"""What the solver may and may not assume of NVIDIA's driver and compiler."""

import os
import shutil

import pytest

from solver import emulator
from solver.engine.components import plate

SMALL = ["--set", "grid.size=[40,30]", "--set", "steps=0"]


@pytest.mark.parametrize("names", [["libcuda.so"], ["libcuda.so", "libcuda.so.1"]])
def test_the_toolkits_stub_does_not_hide_the_driver(emulated, names):
    """The toolkit has the first name, and build recipes add the second."""
    stubs = emulated.folder / "stubs"
    stubs.mkdir()
    for name in names:
        (stubs / name).symlink_to(emulator.build() / "stub.so")
    search = os.pathsep.join([str(stubs), emulated.env["LD_LIBRARY_PATH"]])
    result = emulated.but(env={"LD_LIBRARY_PATH": search}, devices="auto").solve("jacobi2d", *SMALL)
    assert result.record["devices"][0]["devices"][0]["model"] == "Emulated GPU"


def test_each_mig_instance_has_its_own_memory(emulated):
    problem = ("gray-scott", "--set", "grid.size=[128,128]", "--set", "steps=0", "--halo", "staged")
    blocks = [rank["devices"][0] for rank in emulated.solve(*problem, ranks=2).record["devices"]]
    room_for_one = {"EMULATOR_BYTES": blocks[0]["bytes"] * 18 // 10}
    emulated.but(env=room_for_one | {"EMULATOR_MIG": 1}).start(*problem, ranks=2)
    one_gpu = emulated.but(env=room_for_one | {"CUDA_VISIBLE_DEVICES": "0"})
    assert "memory" in one_gpu.start(*problem, ranks=2, status=None).stderr


@pytest.mark.parametrize("forgiving", [0, 1])
def test_no_buffer_is_freed_under_a_copy(emulated, forgiving):
    """glibc overwrites what is freed, so a copy that reads it late gives wrong values."""
    solver = emulated.but(env={"EMULATOR_FORGIVING": forgiving, "MALLOC_PERTURB_": 165})
    solver.check(plate(size=[32, 23]) | {"steps": 2}, "--fuse", 1, "--devices", "gpu0,gpu1")


def test_another_build_of_the_same_nvrtc_release_does_not_get_the_cached_kernels(emulated):
    cache, library = emulated.folder / "cache", emulated.folder / "libnvrtc.so"
    shutil.copy(emulator.build() / "libnvrtc.so", library)
    solver = emulated.but(env={"GRIDLOOM_CACHE": cache, "GRIDLOOM_NVRTC": library})

    def entries():
        solver.start("jacobi2d", *SMALL)
        return len(list(cache.iterdir()))

    first = entries()
    assert entries() == first > 0
    with library.open("ab") as file:
        file.write(b"a patch release")
    assert entries() == 2 * first


def test_other_options_of_nvrtc_do_not_get_the_cached_kernels(emulated):
    """The two cards differ in nothing but the architecture, which is an option."""
    cache, counts = emulated.folder / "cache", []
    for major in (9, 8):
        env = {"GRIDLOOM_CACHE": cache, "EMULATOR_MAJOR": major, "EMULATOR_NVRTC_SM": 10 * major}
        emulated.but(env=env).start("jacobi2d", *SMALL)
        counts.append(len(list(cache.iterdir())))
    assert counts[1] == 2 * counts[0] > 0
