"""Solvers to test with: on the CPU, on emulated GPUs, and on either kind of GPU in turn."""

import pytest

import harness
from solver import emulator
from solver.engine.runs import Solver


@pytest.fixture
def cpu(tmp_path):
    # After a failure Open MPI would wait two seconds for ranks that have already ended.
    env = {"OMPI_MCA_odls_base_sigkill_timeout": 0}
    return Solver(tmp_path, (harness.built("gridloom"),), harness.mpi(), env)


@pytest.fixture
def emulated(cpu):
    harness.tool("g++")
    return cpu.but(env=emulator.environment(), devices="gpu")


@pytest.fixture
def card(cpu, gpus, tmp_path_factory):
    """The first real GPU, which all ranks share."""
    cache = tmp_path_factory.getbasetemp().parent / "cubins"
    return cpu.but(env={"GRIDLOOM_CACHE": cache, "CUDA_VISIBLE_DEVICES": gpus[0]}, devices="gpu")


@pytest.fixture
def gpu(request):
    """A real GPU in a test that is marked `gpu`, and otherwise an emulated one."""
    return request.getfixturevalue("card" if request.node.get_closest_marker("gpu") else "emulated")
