"""Running a reinstall, and reading what it has to keep."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.interruptions.sweep import after_each_write, as_an_ended_process
from support.memory.lab import Killed

EVERY_OVERRIDE = "install_disk,local_data,dead_disks,wipe_data_disks,downtime,untested"


def order(*hosts):
    names = ",".join(hosts)
    return {"talos_nodes": names, "talos_confirm": names}


def talos_spec(cluster, host, *resource):
    return json.loads(cluster.project.talosctl(cluster.lab.address(host), "get", *resource, "--output", "json"))["spec"]


def node_id(cluster, host):
    return talos_spec(cluster, host, "identities")["nodeId"]


def longhorn_data(cluster, host):
    """Return the identities of the host's Node, filesystem and replicas. A copy of any of them has another."""
    lab = cluster.lab
    replicas = [each for each in lab.get("replicas.longhorn.io") if each["spec"]["nodeID"] == host]
    folders = cluster.project.talosctl(lab.address(host), "list", "/var/mnt/longhorn/replicas").split()
    assert replicas
    assert all(each["spec"]["dataDirectoryName"] in folders for each in replicas)
    return {
        "node": lab.get("node", host)["metadata"]["uid"],
        "partition": talos_spec(cluster, host, "volumestatus", "u-longhorn")["partitionUUID"],
        "replicas": {
            each["metadata"]["uid"]: (each["spec"]["diskID"], each["spec"]["dataDirectoryName"]) for each in replicas
        },
    }


def in_a_fork(case):
    """Make a test that runs `case(cluster)` from the checkpoint in the fixture `built`."""

    def test(built):
        cluster, checkpoint = built
        checkpoint.run(case, cluster)

    return test


def reinstall(cluster, *hosts, **variables):
    return cluster.module("talos_operation name=reinstall", **order(*hosts), **variables)


def refusal(cluster, *hosts, **variables):
    """Return the text of a refusal that comes before any write."""
    before = cluster.lab.world.journal.writes
    with pytest.raises(Refusal) as raised:
        reinstall(cluster, *hosts, **variables)
    assert cluster.lab.world.journal.writes == before
    return str(raised.value)


def kill_reinstall(cluster, host, rpc, pause=30):
    """Kill a run just after this call to Talos."""
    lab, earlier = cluster.lab, len(cluster.lab.calls(rpc))

    def kill(_):
        if len(lab.calls(rpc)) > earlier:
            lab.world.journal.observers.clear()
            lab.scheduler.current.kill()

    with after_each_write(lab, kill), as_an_ended_process(), pytest.raises(Killed):
        reinstall(cluster, host)
    lab.sleep(pause)
