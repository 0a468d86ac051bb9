"""What `run` shows while it works, and the table of `bench`."""

import json
import os
import pty
import subprocess
import sys

import pytest

import harness

ENDLESS = ("run", "jacobi2d", "--devices", "cpu", "--set", "steps=1e9")


def first_report(command, ends, folder, env=None):
    """The first line of progress of a run whose stderr is the second of two joined descriptors."""
    reader, writer = ends
    process = subprocess.Popen(
        [str(part) for part in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=writer,
        cwd=folder,
        env=harness.environment(env),
        start_new_session=True,
    )
    os.close(writer)
    with open(reader, encoding="utf-8") as shown:
        try:
            return next(line for line in shown if " of 1000000000, " in line)
        finally:
            harness.stop(process)


def test_a_terminal_gets_a_bar(tmp_path):
    report = first_report((harness.built("gridloom"), *ENDLESS), pty.openpty(), tmp_path)
    assert "░" * 20 in report and "Gcell/s" in report


def test_the_terminal_of_mpirun_gets_a_bar(tmp_path):
    mpi = harness.mpi()
    command = (mpi.mpirun, "-n", 2, harness.built("gridloom"), *ENDLESS)
    assert "░" * 20 in first_report(command, pty.openpty(), tmp_path, mpi.env)


@pytest.mark.slow
def test_a_log_gets_plain_lines(tmp_path):
    report = first_report((harness.built("gridloom"), *ENDLESS), os.pipe(), tmp_path)
    assert report.startswith("step ") and report.isascii() and "\x1b" not in report


@pytest.mark.slow
def test_bench_gives_a_checked_row_beside_its_roofline(gridloom):
    table = json.loads(gridloom("bench", "--only", "small", "--devices", "cpu", "--json").stdout)
    (row,) = table["rows"]
    assert (row["name"], row["size"]) == ("jacobi2d f64, small", [512, 512])
    assert row["roofline"] == pytest.approx(table["copy_rate"] / 16)
    assert row["rate"] > 0 and row["one_step_rate"] > 0


def test_bench_lists_its_rows_when_none_matches(gridloom):
    assert "jacobi3d f64" in gridloom("bench", "--only", "nothing", status=2).stderr


def test_the_schemes_for_jax_agree_with_gridloom(tmp_path):
    """They take their array module as an argument, so NumPy can stand in."""
    script = """if True:
        import functools, pathlib, sys, numpy, jax_table
        for step, scheme, _ in jax_table.ROWS:
            def solve(start, steps):
                return functools.reduce(lambda old, _: old | step(numpy, old), range(steps), start)
            jax_table.checked_start(scheme, solve, pathlib.Path(sys.argv[1]))
            print(scheme.name)
    """
    checked = harness.run(
        sys.executable, "-Bc", script, tmp_path, cwd=harness.ROOT / "bench"
    ).stdout
    files = harness.SCHEMES.glob("*.yaml")
    assert sorted(checked.split()) == sorted(file.stem for file in files)


@pytest.mark.slow
def test_the_baselines_in_c_agree_with_gridloom():
    """Each row is printed only once its result has been checked."""
    script, options = harness.ROOT / "bench/baselines.py", ["--shrink=16", "--repeats=1"]
    table = harness.run(sys.executable, script, "--only=cpu", *options).stdout
    rows = {line.split()[0] for line in table.splitlines() if line[28:].startswith("C ")}
    assert rows == {"jacobi2d", "wave3d", "burgers2d_rk3", "euler2d_kh"}
