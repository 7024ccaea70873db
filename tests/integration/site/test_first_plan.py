"""The first plan, for six blank machines that each have a patch of their own."""

import json
import math

import pytest

from support.lab import Lab
from support.project import Project

ROWS, COLUMNS = 24, 80


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("first-plan")) as lab:
        project = Project(lab.directory)
        project.environment["ANSIBLE_STDOUT_CALLBACK"] = "bronze.talos.progress"
        project.write("group_patches/all/rack.yaml.j2", "machine: {nodeLabels: {rack: of-{{ inventory_hostname }} }}")
        yield project


def test_it_fits_one_screen_and_names_every_disk_that_is_erased(project):
    run = project.run("plan").says("cp1, cp2, cp3, w1, w2, w3: will be installed", "Add --diff")
    assert sum(math.ceil(len(line) / COLUMNS) for line in run.output.splitlines()) <= ROWS, run.output
    assert run.text.count("erases /dev/sda") == 6
    assert "of-w3" not in run.text

    out = project.cluster_dir / "out"
    assert "of-w3" in (out / "plan.md").read_text()
    assert "of-w3" in json.dumps(json.loads((out / "plan.json").read_text())["groups"])


def test_diff_mode_shows_the_configs(project):
    run = project.run("plan", "--diff").says("w3: will be installed", "of-w3")
    assert "Add --diff" not in run.text
