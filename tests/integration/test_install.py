"""The collection as users install it, in an environment that knows nothing of the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import is_ready
from support.lab import BIN, Lab
from support.offline import PaperCluster
from support.paths import ROOT
from support.project import Project


def run(*command, **keywords):
    result = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **keywords
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Python with ansible-core alone."""
    path = tmp_path_factory.mktemp("clean")
    run(sys.executable, "-m", "venv", "--without-pip", path)
    pip(path, "ansible-core")
    return path


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "tools" / "dist.py", folder)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("git") / "talos"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "collections", "dist"))
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "All"],
    ):
        run("git", *arguments, cwd=folder)
    return f"git+file://{folder}"


def pip(environment, *arguments):
    options = [
        "--python",
        environment / "bin" / "python",
        "install",
        "--no-index",
        "--find-links",
        BIN.parent / "wheels",
    ]
    run(sys.executable, "-m", "pip", *options, *arguments)


def install(project, environment, source):
    project.bin, project.in_process = environment / "bin", False
    project.environment["PATH"] = str(project.bin)
    collections = project.home / ".ansible" / "collections" / "ansible_collections"
    # The one dependency, which would otherwise come from Galaxy.
    shutil.copytree(
        Path(sysconfig.get_path("purelib"), "ansible_collections", "kubernetes"), collections / "kubernetes"
    )
    with_git = {**project.environment, "PATH": f"{project.bin}:{Path(shutil.which('git')).parent}"}
    run(project.bin / "ansible-galaxy", "collection", "install", "--offline", source, env=with_git)
    return collections / "bronze" / "talos"


def test_the_tarball_holds_no_lab_and_no_tests(tarball):
    with tarfile.open(tarball) as archive:
        top = {name.split("/")[0] for name in archive.getnames()}
    assert {"plugins", "roles", "playbooks", "meta", "requirements.txt", "README.md"} <= top
    assert not top & {"lab", "tests", "molecule", "bench", "tools", ".venv"}


def test_what_is_missing_is_named_with_what_to_install(tmp_path, environment, tarball):
    project = PaperCluster(tmp_path)
    collection = install(project, environment, tarball)
    project.fail("render").says(
        "Failed to import the required Python library", f"pip install -r {collection}/requirements.txt"
    )
    pip(environment, "--requirement", collection / "requirements.txt")
    project.fail("render").says("PATH has none", "/releases/download/v1.12.6/talosctl-linux-", "save it as")


@pytest.mark.extended
@pytest.mark.parametrize("source", ["tarball", "git_url"])
def test_an_installed_collection_builds_a_cluster(tmp_path, environment, source, request):
    with Lab(tmp_path, controlplanes=1, workers=0, in_memory=False) as lab:
        project = Project(tmp_path)
        collection = install(project, environment, request.getfixturevalue(source))
        pip(environment, "--requirement", collection / "requirements.txt")
        project.environment["PATH"] += f":{os.defpath}"

        project.run("site", talos_gitops="argocd" if source == "tarball" else "none")
        assert [is_ready(node) for node in lab.get("nodes")] == [True]
        assert not (collection / "lab").exists()
