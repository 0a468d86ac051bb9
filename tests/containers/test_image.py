"""The Docker image by itself, and as the `container:` of a job file."""

import json
import re
import signal
import subprocess
import sys

import pytest
import yaml

import harness
from containers import jobs, standins
from containers.engine import NO_GPU, docker

pytestmark = pytest.mark.containers

# As ssh and Pyxis start a program: no entrypoint, no login shell and none of the image's ENV.
BARE = ["--user", "mpiuser", "--entrypoint", "/usr/bin/env"]
EMPTY_ENVIRONMENT = ["-i", "PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/home/mpiuser"]


def test_with_no_command_it_runs_the_main_job_as_the_folders_owner(image, tmp_path):
    data = jobs.folder(tmp_path / "my data", 4321)
    docker("run", "--rm", *NO_GPU, "--volume", f"{data}:/data", image, timeout=600)
    assert (data / "out/wave2d/u.png").read_bytes().startswith(b"\x89PNG")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in data.rglob("*")} == {(4321, 4321)}


@pytest.mark.parametrize(
    ("owner", "options"), [(0, []), (1000, []), (4321, ["--user", "4321:4321"])], ids=str
)
def test_four_ranks_give_one_ranks_result(image, tmp_path, one_rank_field, owner, options):
    data = jobs.folder(tmp_path / "data", owner)
    command = ["rankwise", "run", "-n", 4, "--", *jobs.SMALL]
    docker("run", "--rm", *options, "--volume", f"{data}:/data", image, *command)
    assert jobs.field(data) == one_rank_field
    assert (data / "out/wave2d/u.npy").stat().st_uid == owner


def test_it_runs_without_root_or_a_way_back_to_it(image):
    status = docker("run", "--rm", image, "cat", "/proc/self/status").stdout
    assert "Uid:\t1000\t1000\t1000\t1000" in status
    assert "CapEff:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status


def test_no_layer_holds_a_private_key(image, tmp_path):
    docker("save", "--output", tmp_path / "image.tar", image, timeout=600)
    names = ["-e", "etc/ssh/ssh_host_", "-e", r"\.ssh/id_"]
    listing = f"tar -xf image.tar --to-command 'tar -t 2>/dev/null || true' > {tmp_path}/names"
    harness.run("sh", "-c", listing, cwd=tmp_path, timeout=600)
    (tmp_path / "image.tar").unlink()
    harness.run("grep", "-x", "usr/sbin/sshd", tmp_path / "names")
    harness.run("grep", *names, tmp_path / "names", status=1)


def test_mpi_is_found_with_no_entrypoint_or_environment(image):
    bare = ["run", "--rm", *BARE, image, *EMPTY_ENVIRONMENT]
    findings = json.loads(docker(*bare, "rankwise", "doctor", "--json", "gridloom").stdout)
    assert "error" not in {finding["level"] for finding in findings["findings"]}
    assert "/opt/mpi/lib/libmpi.so" in docker(*bare, "ldd", "/usr/local/bin/gridloom").stdout
    assert "/opt/mpi" not in docker(*bare, "ldd", "/usr/sbin/sshd").stdout


def test_mpi_has_cuda_and_ucx_switched_on(image):
    settings = docker("run", "--rm", image, "ompi_info", "--all", "--parsable").stdout
    assert "opal_built_with_cuda_support:value:true" in settings
    assert "opal_cuda_support:value:true" in settings
    verbose = ["--oversubscribe", "--mca", "pml_base_verbose", 10]
    job = docker("run", "--rm", image, "mpirun", "-n", 2, *verbose, *jobs.SMALL)
    assert "component ucx selected" in job.stderr


def test_ucx_needs_no_cuda_library_that_the_image_lacks(image):
    needs = docker("run", "--rm", image, "ldd", "/opt/mpi/lib/ucx/libucm_cuda.so").stdout
    assert re.findall(r"(\S+) => not found", needs) == ["libcuda.so.1"], "all but the driver's"


def test_the_builds_own_check_fails_on_a_broken_mpi(image):
    dockerfile = (harness.ROOT / "containers/Dockerfile").read_text().replace("\\\n", "")
    [check] = re.findall(r"^RUN (.*rankwise doctor.*)$", dockerfile, re.MULTILINE)
    shell = ["run", "--rm", "--entrypoint", "sh", image, "-c"]
    docker(*shell, check)
    broken = docker(*shell, f"rm /opt/mpi/lib/libpmix.so* && {check}", status=1)
    assert "libpmix" in broken.stdout


def docker_job(folder, image, program):
    container = {"runtime": "docker", "image": image, "memlock": "inherit"}
    job = {"name": "in-docker", "program": program, "ranks_per_node": 2, "container": container}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def containers_of(image):
    return set(docker("ps", "--all", "--quiet", "--filter", f"ancestor={image}").stdout.split())


def test_a_docker_job_runs_and_leaves_no_container(image, rankwise, tmp_path, one_rank_field):
    before = containers_of(image)
    docker_job(tmp_path, image, jobs.SMALL)
    rankwise("run", "job.yaml")
    assert jobs.field(tmp_path) == one_rank_field
    assert containers_of(image) <= before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
def test_an_interrupted_docker_job_leaves_no_container(image, tmp_path, ending):
    before = containers_of(image)
    docker_job(tmp_path, image, ["sh", "-c", "touch started; exec sleep 600"])
    command = [harness.built("rankwise"), "run", "job.yaml"]
    job = subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL, start_new_session=True)
    try:
        harness.wait_until((tmp_path / "started").exists, "the ranks to start")
        [container] = containers_of(image) - before
        assert docker("inspect", "--format", "{{.HostConfig.ShmSize}}", container).stdout == (
            f"{2**30}\n"
        )
        job.send_signal(ending)
        assert job.wait(120) != 0
    finally:
        harness.stop(job)
    assert containers_of(image) <= before


def hpccm(*options):
    pytest.importorskip("hpccm")
    recipe = harness.ROOT / "containers/hpc_sdk.py"
    main = "import hpccm.cli; hpccm.cli.main()"
    return harness.run(sys.executable, "-c", main, "--recipe", recipe, *options).stdout


def test_the_sdk_recipe_gives_both_formats():
    assert "FROM nvcr.io/nvidia/nvhpc:" in hpccm("--format", "docker")
    definition = hpccm("--format", "singularity", "--singularity-version", "3.2")
    assert "From: nvcr.io/nvidia/nvhpc:" in definition
    assert "%files from build\n    /rankwise /usr/local/bin/rankwise" in definition


def test_the_sdk_recipe_builds_with_no_mpi_at_hand_and_finds_the_sdks(debian, rust):
    bases = [f"sdk={standins.hpc_sdk(debian)}", f"rust={rust}"]
    dockerfile = hpccm("--userarg", *bases)
    tag = "rankwise-test/sdk:latest"
    build = ["build", "--force-rm", "--file", "-", "--tag", tag, harness.ROOT]
    docker(*build, input=dockerfile, timeout=1800)
    ranks = docker(
        "run", "--rm", tag, "rankwise", "run", "-n", 2, "--", "printenv", "RANKWISE_RANK"
    )
    assert sorted(ranks.stdout.split()) == ["0", "1"]
