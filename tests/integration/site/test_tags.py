"""The tags of site's stages, through a project's own site.yml."""

import shutil

import pytest
import yaml

from support.lab import Lab
from support.paths import ROOT
from support.project import Project
from support.rolling import BARE, Rolling

SURVEY = "compare it with the nodes] ***"
TASKS = {
    "config": "Install the node, or change it without a reboot",
    "bootstrap": "Start etcd once",
    "cni": "Wait for the nodes to be Ready",
    "labels": "Label and taint the workers",
    "certificates": "Approve the serving certificates",
    "gitops": "Export the releases",
    "storage": "Offer the data disks",
    "linkerd": "Provide the trust anchor",
}


def with_site(project):
    shutil.copy(ROOT / "skeleton" / "site.yml", project.directory)
    return project


@pytest.fixture
def blank(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0) as lab:
        yield lab


def stages_of(run):
    return [stage for stage, task in TASKS.items() if task in run.text]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--tags upgrade", "Its tags are config, bootstrap, cni"),
        ("--tags always", "nothing ran"),
        ("--skip-tags storag", "Did you mean storage?"),
        ("--tags config --skip-tags always,storage", "no stage runs without them"),
    ],
)
def test_tags_that_select_nothing_or_skip_the_checks_fail_before_any_node_is_asked(blank, options, words):
    with_site(Project(blank.directory)).fail("site.yml", *options.split()).says(words)
    assert blank.calls() == []


def test_tags_for_the_users_own_plays_leave_the_cluster_alone(blank, tmp_path):
    project = Project(tmp_path)
    earlier = {"ansible.builtin.set_fact": {"_talos_run": {"delegates": ["cp1"]}}}
    plays = [
        {"hosts": "localhost", "gather_facts": False, "tags": "mine", "tasks": [earlier]},
        {"import_playbook": "bronze.talos.site"},
    ]
    (tmp_path / "own.yml").write_text(yaml.safe_dump(plays))
    assert "cluster lock" not in project.run("own.yml", "--tags", "mine").says("nothing ran").text
    assert blank.calls() == []


@pytest.mark.extended
def test_a_cluster_is_built_stage_by_stage_and_no_run_keeps_the_lease(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1, no_storage=True) as lab:
        cluster = Rolling(lab)
        project = with_site(cluster.project)
        project.fail("site.yml", "--tags", "cni").says("the tags leave out the bootstrap")
        assert lab.writes() == []
        assert stages_of(project.run("site.yml", "--tags", "config")) == ["config"]
        assert lab.calls("Bootstrap") == []

        project.set("w1", talos_node_labels={"node-role.kubernetes.io/gpu": ""})
        project.set(talos_patches=[{"machine": {"sysctls": {"vm.swappiness": "1"}}}])
        for stage in ("bootstrap", "labels", "cni", "gitops", "certificates", "storage", "linkerd"):
            run = project.run("site.yml", "--tags", stage).says(SURVEY, "Take the cluster lock")
            assert (stages_of(run), cluster.is_locked()) == ([stage], False)
            assert bool(lab.get("validatingadmissionpolicies")) is (stage != "bootstrap")
        assert "node-role.kubernetes.io/gpu" in lab.get("node", "w1")["metadata"]["labels"]
        assert lab.get("deployments", namespace="argocd") or lab.get("statefulsets", namespace="argocd")

        project.set(talos_patches=[{"machine": {"sysctls": {"vm.swappiness": "2"}}}])
        run = project.run("site.yml", "--skip-tags", "cni,gitops")
        assert (set(TASKS) - set(stages_of(run)), cluster.is_locked()) == ({"cni", "gitops"}, False)
        project.run("site.yml")
        assert not cluster.module("talos_plan")["differs"]
        assert lab.audit() == []


@pytest.mark.extended
def test_a_stage_that_fails_releases_the_lease(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1, no_storage=True) as lab:
        cluster = Rolling(lab)
        project = with_site(cluster.project)
        project.set(**BARE)
        project.run("site.yml")
        lab.fault("kubelet-down", "w1")
        lab.sleep(120)
        project.fail("site.yml", "--tags", "cni", talos_wait_timeout=5).says("Ready")
        assert not cluster.is_locked()
