"""The lab as pip installs it, in an environment that knows nothing of the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from support.lab import BIN
from support.paths import ROOT
from support.rehearsal import SITE, UserMachine, needs_namespaces

WHEELS = BIN.parent / "wheels"

pytestmark = [
    needs_namespaces,
    pytest.mark.extended,
    pytest.mark.long,
    pytest.mark.skipif(not any(WHEELS.glob("hatchling-*")), reason="`make setup` has not fetched the lab's wheels"),
]


def test_the_lab_installs_from_a_git_url_and_rehearses(tmp_path):
    user, checkout, environment = UserMachine(tmp_path), tmp_path / "checkout", tmp_path / "venv"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "__pycache__", "collections", "dist"))
    git = ["git", "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        user.run(*git, *arguments)
    user.run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    user.run(*pip, "install", "--no-index", "--find-links", WHEELS, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)

    [packages] = environment.glob("lib/*/site-packages")
    assert [path.name for path in packages.glob("*lab")] == ["bronze_talos_lab"]
    # `lab setup` would download these. The others are on PATH.
    (environment / "programs").symlink_to(Path(sys.prefix, "programs"))
    user.lab = environment / "bin/lab"
    user.write_inventory()
    user.rehearse(SITE).says("The chart cilium is the lab's stand-in", "The rehearsal passed")
