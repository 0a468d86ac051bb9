"""Each way to install gives commands that run the main job away from the checkout."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

import compiled
import harness

COMMANDS = ("rankwise", "gridloom")
BUILDS = compiled.TARGET / "packages"


def make(*words):
    return harness.run("make", *words, cwd=harness.ROOT, env={"RANKWISE_BIN": harness.BIN})


def runs_the_main_job(prefix, folder):
    small = ["--set", "grid.size=[64,48]", "--set", "steps=20"]
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", **harness.SHARED_MEMORY_ONLY}
    command = [prefix / "bin/rankwise", "run", "-n", 2, "--", "gridloom", "run", "wave2d", *small]
    harness.run(*command, cwd=folder, env=env)
    return (folder / "out/wave2d/u.png").read_bytes().startswith(b"\x89PNG")


def test_install_lays_out_a_prefix_and_uninstall_empties_it(tmp_path):
    prefix = tmp_path / "my tools"
    make("install", f"PREFIX={prefix}")
    assert runs_the_main_job(prefix, tmp_path)
    assert r"\-\-gpus\-per\-rank" in (prefix / "share/man/man1/rankwise-bind.1").read_text()
    assert (prefix / "share/zsh/site-functions/_gridloom").read_text().startswith("#compdef")
    complete = """
        source "$0"; COMP_WORDS=(gridloom run --dev); COMP_CWORD=2
        _gridloom gridloom --dev run; echo "${COMPREPLY[@]}"
    """
    script = prefix / "share/bash-completion/completions/gridloom"
    assert harness.run("bash", "-c", complete, script).stdout == "--devices\n"

    (prefix / "bin/other").touch()
    make("uninstall", f"PREFIX={prefix}")
    assert [path.name for path in prefix.rglob("*") if path.is_file()] == ["other"]


def test_the_tarball_runs_wherever_it_is_unpacked(tmp_path):
    tarball = make("dist", f"DIST_DIR={tmp_path}").stdout.strip()
    harness.run("tar", "-xf", tarball, cwd=tmp_path)
    prefix = Path(tarball.removesuffix(".tar.gz"))
    assert runs_the_main_job(prefix, tmp_path)
    assert (prefix / "share/doc/rankwise/LICENSE-MIT").exists()


def test_the_launcher_links_neither_mpi_nor_cuda():
    libraries = harness.run("ldd", harness.built("rankwise")).stdout
    assert "libc.so" in libraries
    assert not any(name in libraries for name in ("libmpi", "libcuda", "libnv"))


def cargo(*arguments, cwd):
    """Unoptimised and in one folder, which starts with the dependencies of `make test-cluster`."""
    compiled.copy(compiled.TARGET / "mpich/debug", BUILDS / "debug")
    env = {"CARGO_TARGET_DIR": BUILDS, "CARGO_PROFILE_DEV_DEBUG": "false"}
    return harness.run(harness.tool("cargo"), *arguments, cwd=cwd, env=env, timeout=1800)


@pytest.fixture
def repository(tmp_path):
    """The working tree's Rust sources as they are now, committed to a new repository."""
    copy = tmp_path / "repository"
    shutil.copytree(harness.ROOT / "crates", copy / "crates", symlinks=True)
    for name in ("Cargo.toml", "Cargo.lock", "README.md", "LICENSE-APACHE", "LICENSE-MIT"):
        shutil.copy(harness.ROOT / name, copy)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "--message=all"]):
        harness.run(harness.tool("git"), *step, cwd=copy)
    return copy


@pytest.mark.containers
def test_cargo_installs_each_command_from_git(repository, tmp_path):
    for command in COMMANDS:
        source = ["--git", repository.as_uri(), command]
        cargo("install", "--locked", "--debug", "--root", "prefix", *source, cwd=tmp_path)
    assert runs_the_main_job(tmp_path / "prefix", tmp_path)


@pytest.mark.containers
def test_the_packaged_crates_hold_all_that_the_commands_need(repository, tmp_path):
    cargo("package", "--workspace", "--locked", "--no-verify", cwd=repository)
    metadata = json.loads(
        cargo("metadata", "--no-deps", "--format-version=1", cwd=repository).stdout
    )
    shutil.rmtree(repository)

    # The unpacked crates form a workspace, which stands in for the registry.
    folders = {
        crate["name"]: f"{crate['name']}-{crate['version']}" for crate in metadata["packages"]
    }
    for folder in folders.values():
        archive = BUILDS / f"package/{folder}.crate"
        with tarfile.open(archive) as crate:
            assert f"{folder}/LICENSE-MIT" in crate.getnames()
        harness.run("tar", "--touch", "-xf", archive, cwd=tmp_path)
    patches = "".join(f'{name} = {{ path = "{folder}" }}\n' for name, folder in folders.items())
    members = json.dumps(list(folders.values()))
    manifest = f'[workspace]\nresolver = "3"\nmembers = {members}\n[patch.crates-io]\n{patches}'
    (tmp_path / "Cargo.toml").write_text(manifest)
    shutil.copy(harness.ROOT / "Cargo.lock", tmp_path)
    for command in COMMANDS:
        source = ["--path", folders[command]]
        cargo("install", "--locked", "--debug", "--root", "prefix", *source, cwd=tmp_path)
    assert runs_the_main_job(tmp_path / "prefix", tmp_path)
