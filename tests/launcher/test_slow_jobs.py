"""`report` shows what each rank did with its time, and names what holds a job back."""

import json
import re
import shutil

import pytest

import harness
from launcher import jobs, stalls


def report(rankwise):
    return json.loads(rankwise("report", "watch", "--json").stdout)


def named(rankwise, kind):
    return [each["ranks"] for each in report(rankwise)["bottlenecks"] if each["kind"] == kind]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "expected"), [("uneven", [[1]]), ("even", [])])
def test_a_rank_that_is_a_fifth_slower_is_named(rankwise, tmp_path, kind, expected):
    program = stalls.command(tmp_path, "c", "system")
    said = rankwise("run", "-n", 2, "--watch", "watch", *program, kind, 30).stderr
    assert named(rankwise, "waited_for") == expected, report(rankwise)["ranks"]
    assert ("the others wait for rank 1" in said) == bool(expected)


def test_time_in_mpi_an_idle_gpu_and_a_shared_core_are_reported(rankwise, tmp_path):
    options = ["--topology", jobs.write_topology(tmp_path), "--watch", "watch"]
    _, program = stalls.command(tmp_path, "c", "system")
    rankwise("run", "-n", 2, *options, "--", "taskset", "-c", 0, program, "naps", 8)
    waits, naps = report(rankwise)["ranks"]
    assert waits["mpi"] > 0.5 > naps["mpi"] and waits["cpu"] > naps["cpu"]
    assert named(rankwise, "waited_for") == [[1]]
    assert named(rankwise, "idle_gpu") == named(rankwise, "shared_core") == [[0, 1]]
    text = rankwise("report", "watch").stdout
    assert re.match(r"rank +host +CPU +MPI +host memory.*\n +0 +\S+ +\d+% +\d+% ", text), text


def test_a_counter_that_is_slow_to_read_is_read_seldom_and_hides_no_leak(rankwise, tmp_path):
    source, library = jobs.PROGRAMS / "slow_nvml.c", tmp_path / "libnvidia-ml.so.1"
    harness.run("gcc", "-shared", "-fPIC", source, "-o", library)
    options = ["--topology", jobs.write_topology(tmp_path, gpus=1), "--watch", "watch"]
    program = ["sh", "-c", "echo $$ >pid; exec sleep 5"]
    rankwise("bind", *options, "--", *program, env={"LD_LIBRARY_PATH": tmp_path})
    found = report(rankwise)
    (leak,) = found["growth"]
    assert leak["memory"] == "gpu" and leak["bytes_per_second"] == pytest.approx(1e8, rel=0.2)
    assert found["ranks"][0]["gpu"] == 0.5
    assert found["energy"]["gpu_joules"] <= 2, "one reading while it ran, and one at its end"


def test_the_report_of_4096_ranks_fits_on_a_screen(rankwise, tmp_path):
    stored = harness.ROOT / "tests/launcher/data/watch-record-1"
    shutil.copytree(stored, tmp_path / "watch")
    stopped, failed = (json.loads((stored / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    for rank in range(4096):
        record = (failed if rank == 3000 else stopped) | {"rank": rank, "ranks": 4096}
        (tmp_path / f"watch/rank-{rank}.json").write_text(json.dumps(record))
    lines = rankwise("report", "watch").stdout.splitlines()
    assert len(lines) <= 24 and any(re.match("3000 .*failed first", line) for line in lines)
    assert len(rankwise("report", "watch", "--all").stdout.splitlines()) > 4096
