"""The wrapper playbooks through ansible-runner, as AWX runs them: each job in a folder and home that then vanish."""

import json
import os
import shutil

import ansible_runner
import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._cluster.durability import CONTAINER_FILES
from support.awx import configure, image_environment, injected
from support.lab import Lab
from support.offline import bundle_text
from support.paths import ROOT
from support.project import Project
from support.repository.sops import SopsKey

pytestmark = [pytest.mark.long, pytest.mark.extended]

WRAPPERS = ROOT / "examples" / "awx" / "playbooks"
BUNDLE = yaml.safe_load(bundle_text())
SECRETS = [*(pair["key"][60:100] for pair in BUNDLE["certs"].values()), *BUNDLE["secrets"].values()]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("awx"), controlplanes=1, workers=0, in_memory=False) as lab:
        yield lab
        assert lab.audit() == []


@pytest.fixture
def job(lab, tmp_path_factory, monkeypatch):
    def run(playbook, *, files=(), environment=(), limit=None, cmdline="--diff", **variables):
        private = tmp_path_factory.mktemp("job")
        shutil.copytree(WRAPPERS, private / "project" / "playbooks")
        (private / "project" / "clusters" / "lab").mkdir(parents=True)
        for path in files:
            shutil.copy(path, private / "project" / "clusters" / "lab")
        environment = {**Project(private).environment, **dict(environment), "AWX_PRIVATE_DATA_DIR": str(private)}
        monkeypatch.setenv("PATH", environment["PATH"])
        defaults = {"awx_job_id": 7, "talos_secrets": bundle_text(), "talos_bootstrap_host": "cp1"}
        runner = ansible_runner.run(
            private_data_dir=str(private),
            playbook=f"playbooks/{playbook}.yml",
            inventory=str(lab.inventory),
            envvars=environment,
            extravars={**defaults, **variables},
            limit=limit,
            verbosity=3,
            cmdline=cmdline,
            quiet=True,
            # A prompt would wait for ever.
            settings={"idle_timeout": 600},
        )
        events = list(runner.events)
        text = " ".join(" ".join(event.get("stdout", "") for event in events).split())
        assert not [secret for secret in SECRETS if secret in json.dumps(events)]
        assert not (private / "project" / "clusters" / "lab" / "secrets.yaml").exists()
        stats = next(event for event in events if event["event"] == "playbook_on_stats")
        shutil.rmtree(private)
        return runner.status, text, stats["event_data"].get("artifact_data", {})

    return run


def test_a_job_makes_no_bundle_that_would_vanish_with_it(lab, job):
    status, text, _ = job("site", talos_secrets="")
    assert (status, "the secrets bundle would vanish with this job" in text) == ("failed", True), text
    assert lab.writes() == []


def test_a_job_must_be_told_the_bootstrap_host(lab, job):
    status, text, _ = job("site", talos_bootstrap_host="")
    assert (status, "it must be set under AWX" in text) == ("failed", True), text
    assert lab.writes() == []


def test_jobs_that_share_only_the_bundle_build_and_check_a_cluster(job):
    status, text, artifacts = job("site")
    assert status == "successful", text
    assert artifacts["bronze_talos_site"][0]["groups"][0]["action"] == "install"
    status, text, artifacts = job("plan", talos_fail_on_drift=True)
    assert (status, artifacts.get("bronze_talos_plan", {}).get("differs")) == ("successful", False), text


def test_the_image_gives_awx_the_lines_of_the_callback_progress_and_its_artifacts(lab, tmp_path, monkeypatch):
    environment = {**Project(tmp_path).environment, **image_environment()}
    del environment["ANSIBLE_STDOUT_CALLBACK"]
    monkeypatch.setenv("PATH", environment["PATH"])
    runner = ansible_runner.run(
        private_data_dir=str(tmp_path),
        playbook="bronze.talos.plan",
        inventory=str(lab.inventory),
        envvars=environment,
        extravars={"talos_cluster_dir": str(lab.cluster_dir), "talos_secrets": bundle_text()},
        quiet=True,
    )
    events = list(runner.events)
    lines = [line for event in events for line in event["stdout"].splitlines()]
    assert runner.status == "successful", lines
    assert (lines[0], lines[-1][:7], len(lines)) == ("Cluster lab is running.", "Done in", 3), lines
    assert events[-1]["event_data"]["artifact_data"]["bronze_talos_plan"]["differs"] is False


def test_a_snapshot_goes_only_where_it_outlives_the_job(job, tmp_path):
    status, text, _ = job("backup")
    assert (status, "would vanish with this job" in text) == ("failed", True), text
    if any(mark.exists() for mark in CONTAINER_FILES) or "KUBERNETES_SERVICE_HOST" in os.environ:
        pytest.skip("in a container, no folder that a test can make outlives the job")
    status, text, artifacts = job("backup", talos_backup_dir=str(tmp_path))
    assert status == "successful", text
    (snapshot,) = (path for path in tmp_path.rglob("etcd*"))
    assert snapshot.name in json.dumps(artifacts["bronze_talos_backup"])


def test_a_job_makes_no_trust_anchor_that_would_vanish_with_it(job):
    status, text, _ = job("site", talos_linkerd_version="2026.7.1")
    assert (status, "trust anchor would vanish with this job" in text) == ("failed", True), text


def test_a_job_opens_a_bundle_under_sops_with_the_key_of_its_credential(job, tmp_path):
    project, key = Project(tmp_path, in_process=True), SopsKey(tmp_path)
    bundle = key.encrypt(project.cluster_dir / "secrets.sops.yaml", bundle_text())
    key_file = project.write("key.txt", key.environment["SOPS_AGE_KEY"])
    objects = configure(project, cluster="lab", sops_key_file=str(key_file))
    variables, environment = injected(objects, "lab startup", tmp_path)
    assert variables == {}
    status, text, _ = job("startup", files=[bundle], talos_secrets="")
    assert (status, "no key at hand opens it" in text) == ("failed", True), text
    answers = {"limit": "!w1", "talos_allow": ["downtime"]}
    status, text, _ = job("startup", files=[bundle], environment=environment, talos_secrets="", **answers)
    assert status == "successful", text


def test_a_job_checks_a_restore_with_the_answers_of_its_survey(lab, job, tmp_path):
    project = Project(lab.directory)
    project.run("backup", talos_secrets=bundle_text(), talos_backup_dir=str(tmp_path))
    (snapshot,) = tmp_path.rglob("etcd*")
    answers = {"talos_snapshot": str(snapshot), "talos_confirm": "lab", "talos_allow": ["downtime"]}
    status, text, _ = job("restore", cmdline="--check", talos_backup_dir=str(tmp_path), **answers)
    assert status == "successful", text


def test_an_ad_hoc_command_in_the_image_gives_no_warning_of_the_callback(tmp_path, monkeypatch):
    environment = {**Project(tmp_path).environment, **image_environment()}
    del environment["ANSIBLE_STDOUT_CALLBACK"]
    monkeypatch.setenv("PATH", environment["PATH"])
    options = {"module": "debug", "host_pattern": "localhost", "envvars": environment, "quiet": True}
    runner = ansible_runner.run(private_data_dir=str(tmp_path), **options)
    text = " ".join(event["stdout"] for event in runner.events)
    assert (runner.status, "Hello world!" in text, "Callback dispatch" in text) == ("successful", True, False), text
