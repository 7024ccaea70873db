from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.drain_rules import (
    REQUIRED,
    has_nowhere_to_go,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.stop_order import Stage, StopOrder
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.guards import StorageServer
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.guard import LonghornGuard
from ansible_collections.bronze.talos.plugins.module_utils._presets.rook.guard import RookGuard
from support.workloads import SCRATCH, claim

PINNED = {"csi": {}, "nodeAffinity": {}}
VOLUMES = {"remote": {"csi": {}}, "folder": {"local": {}}, "lvm": PINNED, "strict-local": PINNED}
CONTROLPLANE = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}


def pod(*volumes, name="web", namespace="shop", owner="", labels=None, **spec):
    owners = [{"uid": owner, "controller": True}]
    metadata = {"name": name, "uid": name, "namespace": namespace, "labels": labels, "ownerReferences": owners}
    return {"metadata": metadata, "spec": {"nodeName": "w1", "volumes": list(volumes), **spec}}


@pytest.fixture
def order():
    volumes = [
        {
            "metadata": {"name": name},
            "spec": {**source, "claimRef": {"namespace": "shop", "name": name}},
            "status": {"phase": "Bound"},
        }
        for name, source in VOLUMES.items()
    ]
    attachments = [{"metadata": {"name": "csi-1"}, "spec": {"source": {"persistentVolumeName": "strict-local"}}}]
    session = SimpleNamespace(
        kubernetes=SimpleNamespace(find=lambda _: attachments, pages=lambda _: [volumes]),
        settings=SimpleNamespace(storage_servers=[StorageServer(namespace="shop", labels={"app": "nfs"})]),
        guards=[RookGuard(None), LonghornGuard(None)],
    )
    return StopOrder(session)


@pytest.mark.parametrize(
    ("subject", "stage"),
    [
        (pod(claim("remote")), Stage.CLIENTS),
        (pod(claim("strict-local")), Stage.CLIENTS),
        (pod(claim("unbound")), Stage.CLIENTS),
        (pod(claim("folder"), claim("remote")), Stage.CLIENTS),
        (pod(SCRATCH), Stage.CLIENTS),
        (pod({"nfs": {}}), Stage.CLIENTS),
        (pod(claim("remote"), namespace="other", labels={"app": "nfs"}), Stage.CLIENTS),
        (pod(claim("remote"), labels={"app": "nfs", "tier": "back"}), Stage.SERVERS),
        (pod(claim("remote"), labels={"rook_cluster": "rook-ceph"}), Stage.SERVERS),
        (pod(claim("folder"), claim("lvm")), Stage.LOCAL),
        (pod(claim("folder"), labels={"app": "nfs"}), Stage.LOCAL),
        (pod({"hostPath": {}}), Stage.OTHERS),
        (pod(labels={"longhorn.io/component": "instance-manager"}), Stage.LAST),
    ],
)
def test_a_pod_stops_before_whatever_may_serve_its_volumes(order, subject, stage):
    assert order.stage_of(subject) is stage


def test_a_pod_stops_no_later_than_the_pod_that_it_owns(order):
    launcher, hotplug, other = pod(name="launcher"), pod(claim("remote"), name="hotplug", owner="launcher"), pod()
    groups = order.groups([other, launcher, hotplug])
    assert list(groups.items()) == [(Stage.CLIENTS, [launcher, hotplug]), (Stage.OTHERS, [other])]


def requiring(role):
    terms = [{"matchExpressions": [{"key": "role", "operator": "In", "values": [role]}]}]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


@pytest.mark.parametrize(
    ("taint", "placement", "is_stuck"),
    [
        (CONTROLPLANE, {}, True),
        (CONTROLPLANE, {"tolerations": [{"operator": "Exists"}]}, False),
        ({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}, {}, False),
        (None, {"nodeSelector": {"role": "storage"}}, True),
        (None, requiring("storage"), True),
        (None, requiring("compute"), False),
    ],
)
def test_a_pod_has_nowhere_to_go_only_for_reasons_that_last(taint, placement, is_stuck):
    own = {"metadata": {"name": "w1", "labels": {"role": "storage"}}}
    other = {"metadata": {"name": "w2", "labels": {"role": "compute"}}, "spec": {"taints": [taint] if taint else []}}
    assert has_nowhere_to_go(pod(**placement), [own, other]) is is_stuck
