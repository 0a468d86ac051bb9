"""The images under test, built from the real Dockerfiles on stand-in bases."""

import os

import pytest

import harness
from containers import jobs, own, standins
from containers.engine import Network, docker


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("the container tests need root, to act as several users")
    if docker("info", status=None).returncode != 0:
        pytest.skip("the Docker engine is not running")
    return standins.debian(tmp_path_factory.mktemp("debian"))


@pytest.fixture(scope="session")
def rust(debian, tmp_path_factory):
    return standins.rust(debian, tmp_path_factory.mktemp("target"))


@pytest.fixture(scope="session")
def make_image(debian, rust):
    """Runs a make target that builds the image. Keywords replace the Dockerfile's arguments."""
    bases = {
        "CUDA_IMAGE": standins.cuda(debian),
        "MICROMAMBA_IMAGE": standins.micromamba(debian),
        "RUST_IMAGE": rust,
    }

    def make(*words, status=0, env=None, **arguments):
        flags = " ".join(f"--build-arg {k}={v}" for k, v in (bases | arguments).items())
        command = ["make", *words, f"DOCKER_ARGS=--force-rm {flags}"]
        return harness.run(*command, cwd=harness.ROOT, status=status, env=env, timeout=2400)

    return make


@pytest.fixture(scope="session")
def image(request, debian):
    """RANKWISE_TEST_IMAGE names an image to test as it is, such as one on the real bases."""
    if given := os.environ.get("RANKWISE_TEST_IMAGE"):
        return given
    request.getfixturevalue("make_image")("image", "IMAGE=rankwise-test/image:latest")
    return "rankwise-test/image:latest"


@pytest.fixture(scope="session")
def solver(debian, tmp_path_factory):
    """The image that `rankwise image` makes of the OpenACC example, on the HPC SDK."""
    folder, tag = own.sources(tmp_path_factory.mktemp("my solver")), "rankwise-test/solver"
    command = f"make\n{own.WRITE_NOTE}\nchmod +x note"
    options = ["--build", command, "--program", "solver", "--program", "note", "--tag", tag]
    built = own.build(folder, standins.hpc_sdk_devel(debian), debian, *options)
    return own.Built(tag, folder, options, built.stdout)


@pytest.fixture(scope="session")
def one_rank_field(tmp_path_factory):
    """What the small job gives on one rank, outside any container."""
    folder = tmp_path_factory.mktemp("one-rank")
    harness.mpi().run(1, harness.built("gridloom"), *jobs.SMALL[1:], cwd=folder)
    return jobs.field(folder)


@pytest.fixture
def network(debian):
    with Network() as network:
        yield network
