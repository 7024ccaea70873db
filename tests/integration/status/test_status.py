"""What status says of one cluster, as each of its upper layers fails in turn."""

import json
import shutil
from unittest.mock import patch

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.status import report
from lab.kube.objects import new
from support.in_process import open_context
from support.lab import Lab
from support.memory.forks import Checkpoint
from support.private_git import PrivateGit
from support.rolling import Rolling

DAY = 24 * 3600


class Cluster(Rolling):
    def status(self, **variables):
        return self.module("talos_info", **variables)["clusters"]["lab"]

    def findings(self, **variables):
        return [(each["code"], *each["hosts"]) for each in self.status(**variables)["findings"]]

    def sync(self):
        session = open_context(self.lab.directory).session
        session.gitops.root().request_sync()
        session.close()
        self.lab.sleep(20)

    def delete_pods(self, app, host=None):
        for pod in self.lab.get("pods", namespace="kube-system"):
            if pod["metadata"].get("labels", {}).get("k8s-app") == app and host in (None, pod["spec"]["nodeName"]):
                self.lab.kubectl("delete", "pod", pod["metadata"]["name"], "--namespace", "kube-system")


def start(directory, controller):
    with Lab(directory, controlplanes=1, workers=3, private_git=True, gitops=controller, in_memory=True) as lab:
        cluster = Cluster(lab)
        cluster.git = PrivateGit(lab, controller)
        cluster.git.write("bootstrap/git.yaml", json.dumps(cluster.git.login()))
        # The lab has no chart of Longhorn for the controller to install.
        cluster.project.set(talos_longhorn_export=False)
        cluster.project.run("site")
        lab.kube("longhorn-install")
        cluster.add_volume("pair", "w1", "w2")
        cluster.unpushed = cluster.status()
        lab.command("commit")
        cluster.sync()
        checkpoint = Checkpoint(lab)
        yield lambda case: checkpoint.run(case, cluster)


@pytest.fixture(scope="module")
def on_a_copy(tmp_path_factory):
    yield from start(tmp_path_factory.mktemp("status"), "argocd")


@pytest.fixture(scope="module")
def with_flux(tmp_path_factory):
    yield from start(tmp_path_factory.mktemp("status-flux"), "flux")


def test_a_healthy_cluster_has_no_finding_and_shows_etcd_its_snapshot_and_the_kubelets(on_a_copy):
    def case(cluster):
        status = cluster.status()
        assert (status["healthy"], status["findings"], status["unread"]) == (True, [], {})
        assert (status["run"]["state"], status["snapshot"]["state"]) == ("idle", "none")
        [member] = status["etcd"]
        assert 0 < member["in_use"] <= member["size"] < member["quota"] == 2 * 1024**3
        left = {row["name"].partition(" (")[0]: row["left"] for row in status["certificates"]}
        assert left["kubelet client"] == left["kubelet serving"] == "364d"
        # An export that has yet to be pushed is the next step, and no fault.
        assert cluster.unpushed["healthy"]
        assert [each["code"] for each in cluster.unpushed["findings"]] == ["gitops-root-unpushed"]

        path = cluster.module("talos_backup")["path"]
        cluster.lab.sleep(65)
        snapshot = cluster.status()["snapshot"]
        assert (snapshot["file"], snapshot["age_seconds"] // 60) == (path, 1)
        assert cluster.status(talos_backup_dir=f"{path}.not-mounted")["snapshot"]["state"] == "unknown"

    on_a_copy(case)


def test_a_faulted_volume_is_not_folded_away_and_the_option_only_sets_the_exit_code(on_a_copy):
    def case(cluster):
        cluster.add_volume("single", "w2")
        cluster.lab.fault("down", "w2")
        cluster.lab.sleep(90)
        assert cluster.findings() == [("machine-unreachable", "w2"), ("longhorn-volume-faulted", "w2")]
        plain, strict = (cluster.module("talos_info", options={"fail_on_unhealthy": each}) for each in (False, True))
        assert ("failed" in plain, strict["failed"]) == (False, True)
        assert plain["ailments"] == strict["ailments"]
        assert ("longhorn-volume-faulted", "w2") in cluster.findings(limit=["w1"])
        symptoms = {each["code"] for each in plain["clusters"]["lab"]["findings"][0]["symptoms"]}
        assert "longhorn-volume-degraded" in symptoms
        cluster.project.run("status").says(
            "Cluster lab is NOT healthy", "- w2: volume single (default/single) is faulted."
        )

    on_a_copy(case)


@pytest.mark.extended
def test_a_crashing_agent_explains_its_node_and_a_missing_daemon_set_is_named(on_a_copy):
    def case(cluster):
        cluster.lab.kube("argocd-pause")
        cluster.lab.fault("cni-crash", "w3")
        cluster.delete_pods("cilium", "w3")
        cluster.lab.sleep(20)
        [finding] = cluster.status()["findings"]
        assert (finding["code"], finding["hosts"]) == ("cni-crashing", ["w3"])
        assert "the agent crashed" in finding["evidence"][0]
        assert "--previous" in finding["next"]
        cluster.lab.kubectl("delete", "daemonset", "cilium", "--namespace", "kube-system")
        assert cluster.findings() == [("cni-missing",)]

    on_a_copy(case)


@pytest.mark.extended
def test_warnings_leave_the_cluster_healthy(on_a_copy):
    def case(cluster):
        cluster.lab.kubectl("cordon", "w3")
        cluster.lab.fault("old-kubelet-certificates", "w1")
        gates = [{"name": "never", "api_version": "v1", "kind": "Node", "that": "object.metadata.name == 'cp1'"}]
        assert cluster.status(talos_gates=gates)["healthy"]
        expiring = ("certificate-expiring", "w1")
        assert cluster.findings(talos_gates=gates) == [("gate-closed",), expiring, expiring, ("node-cordoned", "w3")]
        cluster.lab.fault("old-kubelet-certificates", "w1", 400 * DAY)
        assert not cluster.status()["healthy"]

    on_a_copy(case)


def revoked_credential(cluster):
    cluster.git.password_file.write_text("another")
    cluster.sync()
    # It takes no key for bootstrap/ to tell.
    shutil.rmtree(cluster.lab.cluster_dir / "bootstrap")
    [finding] = cluster.status()["findings"]
    assert (finding["code"], finding["severity"]) == ("gitops-root-rejected", "problem")
    assert " again" not in finding["next"]
    cluster.lab.fault("down", "w1")
    cluster.lab.fault("down", "w2")
    cluster.lab.sleep(60)
    assert ("gitops-root-rejected",) in cluster.findings()


def test_a_git_credential_that_argo_cd_is_refused_with_is_a_problem(on_a_copy):
    on_a_copy(revoked_credential)


@pytest.mark.extended
def test_a_git_credential_that_flux_is_refused_with_is_a_problem(with_flux):
    with_flux(revoked_credential)


@pytest.mark.extended
def test_a_release_that_fails_is_a_warning_with_its_reason(on_a_copy):
    def case(cluster):
        cluster.project.run("site", talos_longhorn_export=True)
        cluster.lab.command("commit")
        cluster.sync()
        [finding] = cluster.status()["findings"]
        assert (finding["code"], finding["severity"]) == ("gitops-release-failing", "warning")
        assert finding["evidence"][0].startswith("Application argocd/longhorn: ComparisonError")

    on_a_copy(case)


def test_a_run_is_shown_at_its_wave_until_it_dies(on_a_copy):
    def case(cluster):
        cluster.lab.fault("slow-reboot", "w3", 60)
        with cluster.started("reboot", talos_nodes="w2,w3") as process:
            assert any("waiting for w3 to boot" in line for line in process.stdout)
            status = cluster.status()
        run = {key: status["run"][key] for key in ("state", "playbook", "wave", "waves", "hosts")}
        assert run == {"state": "running", "playbook": "reboot", "wave": 2, "waves": 2, "hosts": ["w3"]}
        assert [each["code"] for each in status["findings"]] == ["node-in-maintenance"]

        cluster.lab.sleep(160)
        status = cluster.status()
        assert (status["run"]["state"], status["run"]["hosts"]) == ("dead", [])
        [finding] = status["findings"]
        assert (finding["code"], finding["hosts"]) == ("node-out-of-service", ["w3"])
        assert finding["evidence"][0].endswith("stopped at wave 2 of 2")

    on_a_copy(case)


@pytest.mark.extended
def test_a_node_or_a_cluster_that_was_shut_down_is_one_finding(on_a_copy):
    def case(cluster):
        cluster.project.run("shutdown", talos_nodes="w3", talos_confirm="w3")
        cluster.lab.sleep(60)
        assert cluster.findings() == [("node-shut-down", "w3")]
        cluster.project.run("shutdown", talos_confirm="lab")
        assert cluster.findings() == [("cluster-shut-down", "cp1", "w1", "w2", "w3")]

    on_a_copy(case)


@pytest.mark.extended
def test_ceph_and_a_database_fold_under_their_node_unless_they_are_down(on_a_copy):
    def case(cluster):
        cluster.lab.kube("rook-install", "w1", "w2", "w3")
        cluster.lab.kube("cnpg-database", "pair", "w1", "w3")
        cluster.lab.kube("cnpg-database", "alone", "w3", "local")
        cluster.lab.sleep(120)
        assert cluster.findings() == []
        cluster.lab.fault("down", "w3")
        cluster.lab.sleep(120)
        off, database = cluster.status()["findings"]
        assert {"ceph-daemon-down", "database-degraded"} <= {each["code"] for each in off["symptoms"]}
        assert (database["code"], database["hosts"]) == ("database-down", ["w3"])

    on_a_copy(case)


@pytest.mark.extended
def test_a_drained_node_explains_a_degraded_volume_but_not_a_dead_disk(on_a_copy):
    def case(cluster):
        cluster.project.run("evacuate", talos_nodes="w2")
        cluster.lab.sleep(30)
        assert cluster.findings() == [("node-out-of-service", "w2")]
        cluster.lab.fault("disk-not-ready", "w2")
        cluster.lab.sleep(30)
        assert cluster.findings() == [("longhorn-disk-not-ready", "w2"), ("node-out-of-service", "w2")]

    on_a_copy(case)


@pytest.mark.extended
def test_unfinished_work_in_the_record_and_dns_without_a_pod_are_found(on_a_copy):
    def case(cluster):
        session = open_context(cluster.lab.directory).session
        session.records.write_journal("contract_move", {"target": "v1.12"})
        session.records.write_journal("restore", {"snapshot": "digest"})
        # This session still holds the Lease, so the work may be its own.
        assert cluster.findings() == []
        session.close()
        assert cluster.findings() == [("restore-unfinished",), ("work-unfinished",)]

        for host in ("cp1", "w1", "w2", "w3"):
            cluster.lab.kubectl("cordon", host)
        cluster.delete_pods("kube-dns")
        cluster.lab.sleep(60)
        dns = cluster.status()["findings"][0]
        assert (dns["code"], "has no node" in dns["evidence"][0]) == ("dns-down", True)

    on_a_copy(case)


@pytest.mark.extended
def test_a_local_volume_and_a_virtual_machine_are_not_folded_under_their_node(on_a_copy):
    def case(cluster):
        cluster.project.set("w3", talos_storage_preset="filesystem")
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["w3"]}]}
        size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        volume = new("v1", "PersistentVolume", "local", spec={**size, "capacity": {"storage": "1Gi"}})
        volume["spec"]["hostPath"] = {"path": "/var/mnt/local-path-provisioner/local"}
        volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
        volume["spec"]["claimRef"] = {"namespace": "default", "name": "local"}
        claim = new("v1", "PersistentVolumeClaim", "local", "default", spec={**size, "volumeName": "local"})
        claim["spec"]["resources"] = {"requests": {"storage": "1Gi"}}
        for each in (volume, claim):
            cluster.lab.kubectl("apply", "--filename=-", stdin=json.dumps(each))
        cluster.lab.kube("kubevirt-machine", "guest", "Manual", "local")
        cluster.lab.sleep(30)
        assert cluster.findings() == []
        cluster.lab.fault("down", "w3")
        cluster.lab.sleep(60)
        assert cluster.findings() == [("machine-unreachable", "w3"), ("local-volume-unavailable", "w3")]
        cluster.lab.fault("up", "w3")
        cluster.lab.sleep(120)
        assert cluster.findings() == [("virtual-machine-off",)]

    on_a_copy(case)


@pytest.mark.extended
def test_the_job_artifact_is_kept_when_the_run_fails(on_a_copy):
    def case(cluster):
        cluster.lab.fault("down", "w3")
        run = cluster.project.fail("status", "-v", talos_fail_on_unhealthy=True)
        run.says("Keep the status as a job artifact", "bronze_talos_status", "machine-unreachable")

    on_a_copy(case)


def test_a_cluster_that_cannot_be_shown_does_not_cost_another_its_status(on_a_copy):
    def case(cluster):
        inventory = yaml.safe_load(cluster.lab.inventory.read_text())
        broken = {"ansible_host": cluster.lab.address("w1"), "talos_cluster_name": "other", "talos_version": "new"}
        inventory["all"]["children"]["talos_controlplane"]["hosts"]["other1"] = broken
        cluster.lab.inventory.write_text(yaml.safe_dump(inventory))
        with pytest.raises(TalosError, match="Failed for cluster other") as caught:
            cluster.module("talos_info")
        assert caught.value.result["clusters"]["lab"]["healthy"]

    on_a_copy(case)


def test_a_slow_download_of_talosctl_does_not_use_up_the_time_for_reading(on_a_copy):
    def case(cluster):
        program_for, delays = TalosApi.program_for, [60]

        def slow_at_first(*arguments, **keywords):
            if delays:
                clock.sleep(delays.pop())
            return program_for(*arguments, **keywords)

        with patch.object(TalosApi, "program_for", slow_at_first):
            assert cluster.findings() == []

    on_a_copy(case)


@pytest.mark.extended
def test_a_status_that_cannot_be_shown_does_not_fail_the_reboot_that_it_ends(on_a_copy):
    def case(cluster):
        with patch.object(report, "diagnose", side_effect=TalosError("nothing can be shown")):
            cluster.project.run("reboot", talos_nodes="w3").says("nothing can be shown")

    on_a_copy(case)
