"""shutdown.yml succeeds only if the machines are off, and not merely out of its reach."""

import json
from contextlib import closing

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.power.reachability import KUBELET_PORT
from lab.network import Connection
from support.offline import bundle_text
from support.rolling import BARE, running_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 1, "spare": 1, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("reach"), BARE, in_memory=True, **options) as cluster:
        cluster.lab.expect("quorum-lost")
        yield cluster


def shut_down(cluster, **variables):
    return cluster.module("talos_shutdown", talos_confirm="lab", **variables)


def test_nodes_that_do_not_trust_the_bundle_are_on(cluster):
    with pytest.raises(Refusal, match="another certificate authority"):
        shut_down(cluster, talos_secrets=bundle_text())
    with pytest.raises(Refusal, match="another certificate authority"):
        cluster.module("talos_startup", talos_secrets=bundle_text(), talos_wait_timeout=5)
    assert cluster.new_writes() == []


def test_check_mode_fails_for_a_bundle_with_stale_tokens(cluster):
    stale = yaml.safe_load((cluster.project.cluster_dir / "secrets.yaml").read_text())
    stale["secrets"]["bootstraptoken"] = "abcdef.0123456789abcdef"
    with pytest.raises(Refusal, match="bundle"):
        shut_down(cluster, talos_secrets=stale, check_mode=True)
    assert shut_down(cluster, check_mode=True)["stopped"] == ["cp1", "w1"]


def test_a_machine_in_maintenance_mode_fails_the_run_and_keeps_no_other_on(cluster):
    cluster.project.add_host("talos_worker", "spare1", ansible_host=cluster.lab.address("spare1"))
    try:
        first, second = shut_down(cluster), shut_down(cluster)
    finally:
        cluster.project.drop_host("spare1")

    assert (first["stopped"], second["stopped"]) == (["cp1", "w1"], [])
    for outcome in (first, second):
        assert outcome["failed"]
        assert "spare1: the machine: it is in maintenance mode" in outcome["msg"]


def test_an_unreachable_cluster_counts_as_off_only_after_a_shutdown_from_this_folder(cluster):
    shut_down(cluster)
    assert shut_down(cluster) == {"changed": False, "changed_hosts": [], "stopped": []}

    kubelet = cluster.lab.world.block.listen(cluster.lab.address("w1"), KUBELET_PORT, Connection)
    with closing(kubelet), pytest.raises(Refusal, match="w1: the machine: it accepts connections on port 10250"):
        shut_down(cluster)

    journal = cluster.project.cluster_dir / "out" / "journal.json"
    fresh = journal.read_text()
    journal.write_text(json.dumps({"shutdown": {"time": json.loads(fresh)["shutdown"]["time"] - 3600}}))
    with pytest.raises(Refusal, match="within the last hour"):
        shut_down(cluster)
    journal.write_text(fresh)

    for host in ("cp1", "w1"):
        cluster.lab.fault("up", host)
    cluster.module("talos_startup")
    for host in ("cp1", "w1"):
        cluster.lab.fault("down", host)
    with pytest.raises(Refusal, match="it may still be running"):
        shut_down(cluster)
