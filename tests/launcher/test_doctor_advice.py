"""Faults that are easy to miss or to blame on something else, and the advice that fits them."""

import pytest

import harness
from launcher import jobs
from launcher.toolchains import (
    PROGRAMS,
    doctor,
    fake_driver,
    link_flags,
    script,
    topology,
    with_standin_mpi,
)

NO_TOOLS = {"PATH": "/nonexistent"}
QUICK = harness.SHARED_MEMORY_ONLY


def plain_program(folder, *flags, text=""):
    (folder / "main.c").write_text(f"{text}\nint main() {{}}")
    harness.run("gcc", "main.c", "-o", "app", *flags, cwd=folder)
    return folder / "app"


def test_the_bindings_of_one_open_mpi_with_the_library_of_another(rankwise, tmp_path):
    (tmp_path / "app.cc").write_text("#include <mpi.h>\nint main() { MPI::Init(); }")
    harness.run(harness.tool("mpicxx"), "app.cc", "-o", "app", cwd=tmp_path)
    env = {"LD_LIBRARY_PATH": harness.rig("openmpi5") / "lib"}
    died = harness.run(tmp_path / "app", env=env, status=127).stderr
    finding = doctor(tmp_path / "app", "--mpirun", "/bin/true", env=NO_TOOLS | env)("libraries")
    assert finding["level"] == "error"
    assert "libmpi_cxx" in finding["message"] and died.split()[-1] in finding["message"]
    assert "another MPI" in finding["fix"]
    assert "undefined symbol" in rankwise("run", "--", "./app", env=env, status=125).stderr


class TestOnALoginNode:
    @pytest.fixture(autouse=True)
    def _without_a_driver(self, tmp_path):
        if harness.gpus():
            pytest.skip("this machine has the driver")
        self.flags = link_flags(tmp_path / "stubs", "libcuda.so.1")

    def test_the_driver_is_needed_only_where_the_job_runs(self, rankwise, tmp_path):
        app, node = plain_program(tmp_path, *self.flags), topology(tmp_path, "9.0", "13.0")
        assert doctor(app, env=NO_TOOLS).errors == ["libraries"]
        assert doctor(app, "--topology", node, env=NO_TOOLS).errors == []
        file = jobs.write_job(tmp_path, program=[app], target="slurm", ranks=1, gpus_per_node=1)
        assert "#SBATCH" in rankwise("run", file, "--dry-run", env=NO_TOOLS).stdout
        assert "libcuda.so.1" in rankwise("run", "--", app, status=125).stderr

    def test_also_if_the_mpi_links_it(self, rankwise, tmp_path):
        app = with_standin_mpi(tmp_path, "MPICH Version: 4.0.2", *self.flags)
        assert (
            doctor(app, "--topology", topology(tmp_path, "9.0", "13.0"), env=NO_TOOLS).errors == []
        )
        file = jobs.write_job(tmp_path, program=[app], target="slurm", ranks=1, gpus_per_node=1)
        rankwise("run", file, "--dry-run", env=NO_TOOLS)


def test_one_check_can_be_skipped_while_the_others_stand(rankwise, tmp_path):
    app = plain_program(tmp_path, *link_flags(tmp_path / "lib", "libgone.so"))
    run = ["run", "--dry-run", "--", app]
    assert "--skip-check libraries or --force" in rankwise(*run, status=125).stderr
    rankwise(run[0], "--skip-check", "gpu-code", *run[1:], status=125)
    assert "in spite of" in rankwise(run[0], "--skip-check", "libraries", *run[1:]).stderr
    rankwise("run", "--dry-run", jobs.write_job(tmp_path, program=[app], skip_checks=["libraries"]))


def test_a_command_line_is_looked_through(tmp_path):
    app = harness.mpi("mpich").compile(PROGRAMS / "ranks.c", tmp_path / "app")
    named = doctor("--", "nice", "-n", 1, app, "input", env=QUICK)
    assert named.errors == ["mpi-trial"]
    guessed = doctor(script(tmp_path / "start", f"exec {app}"), env=QUICK)
    assert f"seems to start {app}" in guessed("wrapper")["message"]
    assert (guessed("mpi-trial")["level"], guessed.errors) == ("warning", [])


def test_python_and_its_script_are_taken_as_they_are_typed(tmp_path):
    (tmp_path / "train.py").write_text("open('ran', 'w')")
    python = script(tmp_path / "bin/python", 'exec /usr/bin/python3 "$@"')
    options = {"env": {"PATH": python.parent}, "cwd": tmp_path}
    finding = doctor("python", "train.py", "--mpirun", "/bin/true", **options)("program")
    assert "train.py" in finding["message"] and str(python) in finding["message"]
    assert "program" in doctor("python", "absent.py", "--mpirun", "/bin/true", **options).errors
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "level"), [("", "ok"), ('const char *opens = "libnvrtc.so.12";', "warning")]
)
def test_nvrtc_is_missed_only_by_a_program_that_uses_it(text, level, tmp_path):
    node = topology(tmp_path, "9.0", "13.0")
    env = NO_TOOLS | {"GRIDLOOM_NVRTC": "/nonexistent"}
    app = plain_program(tmp_path, text=text)
    assert doctor(app, "--topology", node, env=env)("nvrtc")["level"] == level


@pytest.mark.parametrize(("device", "levels"), [([], ["warning"]), (["libaccdevaux.so"], [])])
def test_nvidias_openacc_without_its_device_library_runs_on_the_cpu(device, levels, tmp_path):
    flags = [flag for name in ["libacchost.so", *device] for flag in link_flags(tmp_path, name)]
    findings = doctor(plain_program(tmp_path, *flags, f"-Wl,-rpath,{tmp_path}"), env=NO_TOOLS)
    assert [finding["level"] for finding in findings if finding["id"] == "gpu-code"] == levels


def test_the_prefix_of_another_open_mpi_is_named(rankwise):
    env = {"OPAL_PREFIX": harness.rig("openmpi5")}
    findings = doctor(env=env)
    for name in ("mpicc", "mpicxx", "mpirun"):
        assert "OPAL_PREFIX sends it" in findings(name)["message"]
        assert findings(name)["fix"].startswith("unset OPAL_PREFIX")
    assert "unset OPAL_PREFIX" in rankwise("run", "--", "true", env=env, status=125).stderr


def test_a_full_dev_shm_is_blamed_and_not_the_network(tmp_path):
    if harness.run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("this user may not make a mount namespace")
    mpich = harness.mpi("mpich")
    app = mpich.compile(PROGRAMS / "ranks.c", tmp_path / "app")
    cramp = 'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"'
    before = ("unshare", "-rm", "sh", "-c", cramp, "sh")
    finding = doctor(app, "--mpirun", mpich.mpirun, before=before)("mpi-trial")
    assert finding["level"] == "error"
    assert finding["fix"].startswith("/dev/shm has only 0 MiB free")


def test_cray_mpich_without_gtl_must_be_linked_again_or_switched_off(tmp_path):
    app = with_standin_mpi(tmp_path, "MPI VERSION : CRAY MPICH version 8.1.28")
    arguments = (app, "--mpirun", harness.mpi("mpich").mpirun)
    findings = doctor(*arguments, env={"MPICH_GPU_SUPPORT_ENABLED": 1}, cwd=tmp_path)
    assert findings.errors == ["mpi-trial", "cuda-enabled"]
    assert "MPI_Init will abort" in findings("cuda-enabled")["message"]
    assert "leave MPICH_GPU_SUPPORT_ENABLED unset" in findings("mpi-trial")["fix"]
    assert doctor(*arguments, cwd=tmp_path).errors == []


def test_an_mpi_that_has_cuda_support_is_not_told_to_get_it(tmp_path):
    app = with_standin_mpi(tmp_path, "MPICH Version: 4.0.2 --with-cuda=/usr/local/cuda")
    env = fake_driver(tmp_path) | {"FAKE_DEVICE_ONLY": 1, "UCX_TLS": None}
    findings = doctor(app, "--mpirun", harness.mpi("mpich").mpirun, env=env, cwd=tmp_path)
    assert "was built with CUDA" in findings("cuda-built")["message"]
    assert "its CUDA support does not work here" in findings("cuda-proven")["fix"]
