"""What only a real GPU can show."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from solver.engine.generator import random_problem, random_split, with_only
from solver.engine.routes import on_route, torus
from solver.engine.systems import system

pytestmark = pytest.mark.gpu


def under_sanitizer(solver, tool, log):
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent
    sanitizer = shutil.which("compute-sanitizer", path=toolkit) or harness.tool("compute-sanitizer")
    watch = (sanitizer, "--tool", tool, "--log-file", log, "--report-api-errors", "no")
    return solver.but(program=(*watch, *solver.program))


@pytest.mark.parametrize("route", ["staged", "ipc", "nccl", "cuda-aware"])
def test_compute_sanitizer_finds_nothing_in_any_route(card, route, request):
    if route == "cuda-aware":
        card = request.getfixturevalue("cuda_aware").but(env=UCX)
    watched = under_sanitizer(card, "memcheck", card.folder / "sanitizer.%p.log")
    watched = on_route(watched, route).but(env={"GRIDLOOM_TRIAL_TIMEOUT": 150})
    watched.check(torus([24, 10]), "--split", "2x1", "--fuse", 2, "--halo", route, ranks=2)
    logs = [log.read_text() for log in card.folder.glob("sanitizer.*.log")]
    assert len(logs) == 2 and all("SUMMARY: 0 " in log for log in logs), logs


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(("axes", "depth"), [(2, 1), (2, 4), (3, 1), (3, 2)])
def test_compute_sanitizer_finds_nothing(card, tool, axes, depth):
    problem = random_problem(11, axes=axes, radius=1, stages=1) | {"steps": 9}
    problem["sources"] = [{"field": "u", "at": problem["grid"]["origin"], "add": 1}]
    problem["probes"] = {"corner": {"field": "u", "at": problem["grid"]["origin"]}}
    problem["monitor"] = {"field": "u", "norm": "l2", "every": 2}
    log = card.folder / "sanitizer.log"
    under_sanitizer(card, tool, log).but(devices="gpu0,gpu0").check(problem, "--fuse", depth)
    assert "SUMMARY: 0 " in log.read_text(), log.read_text()


@pytest.mark.parametrize(("axes", "depth"), [(2, 1), (2, 3), (3, 1), (3, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_compute_sanitizer_finds_nothing_in_fields_with_only(card, axes, depth, seed):
    """The seed picks the axis along which each field is compact."""
    problem = random_problem(9400 + seed, axes=axes, radius=1, stages=1, fusable=True)
    log = card.folder / "sanitizer.log"
    watched = under_sanitizer(card, "memcheck", log).but(devices="gpu0,gpu0")
    watched.check(with_only(problem, seed) | {"steps": 7}, "--fuse", depth)
    assert "SUMMARY: 0 " in log.read_text(), log.read_text()


@pytest.mark.parametrize("size", [[40, 37], [21, 18, 23]], ids=str)
def test_compute_sanitizer_finds_nothing_in_a_solve_that_interpolates(card, size):
    log = card.folder / "sanitizer.log"
    problem = system(1, size, "singular", has_grains=True).problem
    under_sanitizer(card, "memcheck", log).but(devices="gpu0,gpu0").solve(problem)
    assert "SUMMARY: 0 " in log.read_text(), log.read_text()


def check_far_corner(card, cpu, size, depth):
    """Nothing travels far in nine steps, so a small grid at the same place has the same corner."""
    axes = range(len(size))
    reads = [f"u{[side * (axis == along) for axis in axes]}" for along in axes for side in (-1, 1)]
    corner = [length - 1 for length in size]
    near = [index - 3 for index in corner]

    def traces(solver, lengths):
        problem = {
            "grid": {"size": lengths, "origin": np.subtract(size, lengths).tolist()},
            "precision": "f32",
            "fields": {"u": {"init": 1, "boundary": {"all": "x / 1024"}}},
            "update": f"u' = 0.3 * u + 0.11 * ({' + '.join(reads)})",
            "sources": [{"field": "u", "at": near, "add": "1 + t"}],
            "probes": {"corner": {"field": "u", "from": near, "to": corner, "count": 4}},
            "steps": 9,
            "output": {"fields": []},
        }
        return solver.solve(problem, "--fuse", depth).arrays["corner"]

    expected = traces(cpu, [20] * len(size))
    assert np.prod(size) > 2**31 and len(np.unique(expected)) > 25
    np.testing.assert_array_equal(traces(card, size), expected)


def test_a_grid_of_more_than_2_to_the_31_cells_is_right_at_its_far_corner(card, cpu):
    """Each grid takes 17 GB, so they run one after the other."""
    check_far_corner(card, cpu, [46400, 46411], 4)
    check_far_corner(card, cpu, [1301, 1291, 1297], 1)


def test_a_message_of_more_than_2_gib_arrives_whole(card):
    """Each of two ranks holds one row, and the second takes over the first. It needs 30 GB."""
    length = 2**28 + 2**20
    places = [0, 2**27 - 1, 2**27, 2**28 - 1, 2**28, length - 1]
    problem = {
        "grid": {"size": [2, length]},
        "fields": {"u": {"init": "(1 - x) * (y + 1)"}},
        "update": "u' = u[-1, 0]",
        "probes": {f"at{place}": {"field": "u", "at": [1, place]} for place in places},
        "steps": 2,
        "output": {"fields": []},
    }
    result = card.solve(problem, "--split", "2x1", "--fuse", 1, "--halo", "staged", ranks=2)
    for place in places:
        assert result.arrays[f"at{place}"].ravel().tolist() == [0, place + 1]


@pytest.fixture
def cuda_aware(card):
    """Under the Open MPI that is installed in $RANKWISE_TEST_CUDA_MPI."""
    prefix = os.environ.get("RANKWISE_TEST_CUDA_MPI")
    prefix = Path(prefix or pytest.skip("RANKWISE_TEST_CUDA_MPI names no CUDA-aware MPI")).resolve()
    search = filter(None, [str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    env = harness.PERMISSIVE_OPEN_MPI | {
        **dict.fromkeys(["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"], prefix),
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": os.pathsep.join(search),
        "OMPI_MCA_opal_cuda_support": "true",
        "PRTE_MCA_plm_ssh_agent": "false",
    }
    return card.but(mpi=harness.Mpi("cuda-aware", prefix / "bin/mpirun", prefix / "bin/mpicc", env))


UCX = {
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "UCX_TLS": "sm,self,cuda",
}


@pytest.mark.parametrize(
    ("seed", "halo", "route"),
    [(0, "cuda-aware", {}), (1, "cuda-aware", UCX), (2, "cuda-aware", UCX), (3, "auto", UCX)],
)
def test_halos_through_a_cuda_aware_mpi_follow_numpy(cuda_aware, seed, halo, route):
    problem, ranks = random_problem(seed, axes=2 + seed % 2, radius=1), 2 + seed % 3
    split = random_split(seed, ranks, problem["grid"]["size"])
    options = ["--halo", halo, "--split", split, "--fuse", 1 + seed % 2]
    cuda_aware.but(env=route).check(problem, *options, ranks=ranks)
