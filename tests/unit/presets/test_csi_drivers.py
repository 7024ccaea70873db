"""The guard for unknown CSI drivers, and the manual's gates for Mayastor and LINSTOR."""

import json
import re
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.waves import plan_waves
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Disruption
from ansible_collections.bronze.talos.plugins.module_utils._presets.csi_drivers import CsiDriverGuard
from ansible_collections.bronze.talos.plugins.module_utils._presets.gates import GatesGuard
from support.offline import PaperCluster
from support.paths import ROOT

MAYASTOR, LINSTOR = "io.openebs.csi-mayastor", "linstor.csi.linbit.com"
EXAMPLES = re.findall(r"```yaml\n(talos_gates:.*?)```", (ROOT / "docs/reference/guards.md").read_text(), re.DOTALL)
GATES = {gate["csi_driver"]: gate for gate in yaml.safe_load(EXAMPLES[1])["talos_gates"]}


def session_with(tmp_path, *sources, answer=None, **variables):
    session = PaperCluster(tmp_path).context(**variables).session
    volumes = [{"spec": {"hostPath": {"path": "/var/a"}}}, *({"spec": {"csi": source}} for source in sources)]
    session.kubernetes = SimpleNamespace(
        pages=lambda kind: [volumes],
        find=lambda kind: [{"metadata": {"name": node.name}} for node in session.cluster.nodes],
        text=lambda path: json.dumps(answer),
    )
    return session


def disruption(session, *hosts, reason="upgrade"):
    return Disruption({session.cluster.node(host): host for host in hosts}, reason)


def refused(session, *hosts):
    return [problem.subject for problem in CsiDriverGuard(session).problems_with(disruption(session, *hosts))]


@pytest.mark.parametrize("driver", [MAYASTOR, LINSTOR, "csi.example.com"])
def test_an_unknown_driver_stops_a_roll_of_several_nodes(tmp_path, driver):
    session = session_with(tmp_path, {"driver": driver})
    assert refused(session, "w1", "w2") == [f"CSI driver {driver}"]
    assert refused(session, "w1") == []


def test_without_a_plan_the_second_node_of_a_run_is_refused(tmp_path):
    session = session_with(tmp_path, {"driver": LINSTOR})
    guard = CsiDriverGuard(session)
    guard.admit(disruption(session, "w1"))
    guard.admit(disruption(session, "w1"))
    guard.admit(disruption(session, "w2", reason="kubelet"))
    with pytest.raises(Refusal, match=LINSTOR):
        guard.admit(disruption(session, "w2"))


def test_guarded_and_unreplicated_drivers_need_no_consent(tmp_path):
    names = ["driver.longhorn.io", "rook-ceph.rbd.csi.ceph.com", "nfs.csi.k8s.io", "smb.csi.k8s.io", "topolvm.io"]
    renamed = {"driver": "my-nas", "volumeAttributes": {"provisioner_driver": "freenas-iscsi"}}
    assert refused(session_with(tmp_path, renamed, *({"driver": name} for name in names)), "w1", "w2") == []


@pytest.mark.parametrize(
    ("variables", "left"),
    [
        ({"talos_gates": [GATES[MAYASTOR]]}, [f"CSI driver {LINSTOR}"]),
        ({"talos_csi_ignore": LINSTOR}, [f"CSI driver {MAYASTOR}"]),
        ({"talos_allow": "untested"}, []),
    ],
)
def test_a_gate_or_consent_lets_the_roll_go(tmp_path, variables, left):
    assert refused(session_with(tmp_path, {"driver": MAYASTOR}, {"driver": LINSTOR}, **variables), "w1", "w2") == left


def test_behind_a_gate_the_nodes_go_one_at_a_time(tmp_path):
    limits = CsiDriverGuard(session_with(tmp_path, talos_gates=[GATES[LINSTOR]])).limits()
    assert plan_waves(["w1", "w2"], limits, size=2) == [["w1"], ["w2"]]


def mayastor(*statuses):
    return {"entries": [{"spec": {"num_replicas": 3}, "state": {"status": status}} for status in statuses]}


def linstor(disk_state, *flags, layer="drbd"):
    """The API leaves out what is empty, such as the state of a replica whose satellite has not reported."""
    volume = {"volume_number": 0, **({"state": {"disk_state": disk_state}} if disk_state else {})}
    resource = {"name": "pvc-1", "layer_object": {"type": layer.upper(), layer: {}}, "volumes": [volume]}
    return resource | ({"flags": list(flags)} if flags else {})


@pytest.mark.parametrize(
    ("driver", "answer", "is_open"),
    [
        (MAYASTOR, mayastor(), True),
        (MAYASTOR, mayastor("Online", "Online"), True),
        (MAYASTOR, mayastor("Online", "Degraded"), False),
        (MAYASTOR, mayastor("Unknown"), False),
        (MAYASTOR, {"kind": "Unavailable"}, False),
        (LINSTOR, [], True),
        (LINSTOR, [linstor("UpToDate"), linstor("Diskless", "DISKLESS", "DRBD_DISKLESS", "TIE_BREAKER")], True),
        (LINSTOR, [linstor(None, layer="storage")], True),
        (LINSTOR, [linstor("UpToDate"), linstor("SyncTarget(41.50%)")], False),
        (LINSTOR, [linstor("Outdated")], False),
        (LINSTOR, [linstor("Diskless")], False),
        (LINSTOR, [linstor("UpToDate"), linstor(None)], False),
    ],
)
def test_the_manuals_gates_are_closed_while_a_replica_is_missing(tmp_path, driver, answer, is_open):
    guard = GatesGuard(session_with(tmp_path, answer=answer, talos_gates=[GATES[driver]]))
    assert (not list(guard._closed())) == is_open
