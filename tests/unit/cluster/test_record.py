import json
import random
from uuid import UUID

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import (
    NodeEntry,
    Record,
    SlotImage,
    Slots,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.journal import (
    exclusive_operations,
    read_local_journal,
    write_local_journal,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.maintenance import in_maintenance
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.store import Records
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import ClusterFolder
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.steps import plan_steps

FLAT = {"contract": "v1.12", "cni": "cilium", "kubeProxy": "replaced", "handover": "done", "later": "kept"}
ENTRY = {"uuid": "u", "macs": ["m"], "nodeName": "w1", "state": "out-of-service", "later": 2}
FORMAT_2 = {"format": "2", **FLAT, "node.w1": json.dumps({**ENTRY, "journal": {"cordon": {"a": 1}}})}
CONFIG_MAP_LIMIT = 1024 * 1024


def read(data, **annotations):
    named = {f"bronze.talos/{name.replace('_', '-')}": value for name, value in annotations.items()}
    return Record.from_config_map({"metadata": {"annotations": named}, "data": data})


def format_1(**entry):
    return {"format": "1", **FLAT, "node.w1": json.dumps(ENTRY | entry)}


@pytest.mark.parametrize("stored", [FORMAT_2, format_1(restore={"cordon": {"a": 1}})], ids=["2", "1"])
def test_a_stored_record_opens_whole_and_keeps_what_a_later_release_added(stored):
    record = read(stored)
    entry = record.node("w1")
    assert (entry.uuid, entry.macs, entry.node_name, entry.journal) == ("u", ["m"], "w1", {"cordon": {"a": 1}})
    written = record.to_data()
    assert written.items() >= {"format": "2", **FLAT}.items()
    assert json.loads(written["node.w1"])["later"] == 2
    assert "restore" not in json.loads(written["node.w1"])
    assert read(written) == record


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": "3"}, "Upgrade the collection"),
        ({"node.w1": "{"}, "damaged"),
        ({"format": "1", "node.w1": "{"}, "damaged"),
        ({"format": "1", "node.w1": "[]"}, "damaged"),
        ({"cni": "x"}, "damaged: cni"),
        ({"journal": "[]"}, "damaged: journal"),
        ({"compressed": "AAAA"}, "damaged"),
    ],
)
def test_a_record_that_cannot_be_read_blocks(change, words):
    with pytest.raises(Refusal, match=words):
        read({**FORMAT_2, **change})


def test_the_unfinished_work_of_format_1_moves_into_the_journal():
    shutdown = {"job": "shutdown", "cause": "it is off", "remedy": "Start it.", "saved": {"owners": [["a", "b"]]}}
    stored = format_1(restore={"turn": {"purpose": "upgrade", "step": "changing", "oldBoot": "b1"}}, marks=["label x"])
    notes = {"errand": json.dumps(shutdown), "restoring": "abc", "installing_argocd": "9.0.0", "disk_replaced_in": "b0"}
    record = read(stored | {"movingTo": "v1.14"}, **notes)
    assert record.journal == {
        "shutdown": {"owners": [["a", "b"]], "cause": "it is off", "remedy": "Start it."},
        "restore": {"snapshot": "abc"},
        "install_argocd": {"version": "9.0.0"},
        "contract_move": {"target": "v1.14"},
    }
    assert list(exclusive_operations(record.journal)) == ["shutdown"]
    assert record.moving_to == "v1.14"
    assert "movingTo" not in record.to_data()
    assert in_maintenance(record)["w1"].old_boot == "b1"
    assert (record.node("w1").managed, record.node("w1").disk_replaced_in) == (["label x"], "b0")


def test_a_rotation_of_format_1_goes_on_with_the_pass_that_was_interrupted():
    saved = {"finished": ["accept", "switch", "issue"], "rebooted": ["cp1"]}
    record = read(format_1(), errand=json.dumps({"job": "rotate", "cause": "", "remedy": "", "saved": saved}))
    passes = [each.name for each in plan_steps(["talos_ca", "tokens"], overlaps=False)]
    assert next(name for name in passes if name not in record.journal["rotate"]["finished"]) == "reboot"


@pytest.mark.parametrize(
    ("stored", "operation"),
    [
        ({"reason": "remove"}, "remove"),
        ({"reason": "firmware"}, "firmware"),
        ({"reason": "remove", "operation": "evacuate"}, "evacuate"),
        ({"state": "in-service", "operation": "remove"}, ""),
    ],
)
def test_the_reason_stands_for_the_operation_only_in_an_entry_of_format_1_without_one(stored, operation):
    assert read(format_1(**stored)).node("w1").operation == operation


class OneConfigMap:
    def __init__(self, stored):
        self.stored = stored

    def update(self, kind, name, namespace, edit):
        before, written = self.stored, edit(self.stored)
        self.stored = written or before
        return before, written


def test_the_first_write_stores_format_2_and_drops_only_the_migrated_annotations():
    annotations = {"bronze.talos/restoring": "abc", "bronze.talos/secrets-fingerprint": "f", "mine": "x"}
    api = OneConfigMap({"metadata": {"annotations": annotations}, "data": format_1()})
    records = Records(api, lambda record: [])
    assert not records.write_journal("restore", {"snapshot": "abc"})
    assert api.stored["data"]["format"] == "1"
    assert records.write_journal("restore", None)
    assert api.stored["metadata"]["annotations"] == {"bronze.talos/secrets-fingerprint": "f", "mine": "x"}
    assert (api.stored["data"]["format"], Record.from_config_map(api.stored).journal) == ("2", {})


def test_the_list_of_destroyed_hosts_of_format_1_moves_into_the_local_journal(tmp_path):
    folder = ClusterFolder(tmp_path)
    folder.out.mkdir()
    (folder.out / "destroyed").write_text("cp1\nw1\n")
    write_local_journal(folder, "shutdown", {"time": 1})
    assert read_local_journal(folder)["destroy"]["sent"] == ["cp1", "w1"]
    write_local_journal(folder, "destroy", None)
    assert read_local_journal(folder) == {"shutdown": {"time": 1}}


def large_record(count):
    """Every node has been upgraded and is shut down, and every ID is random, which is the most to store."""
    dice = random.Random(1)
    extensions = ["siderolabs/iscsi-tools", "siderolabs/util-linux-tools", "siderolabs/intel-ucode"]
    images = [
        SlotImage(version=each, schematic=dice.randbytes(32).hex(), extensions=extensions)
        for each in ("v1.12.6", "v1.13.9")
    ]
    since = "2027-01-01T00:00:00+00:00"

    def random_id():
        return str(UUID(bytes=dice.randbytes(16)))

    def entry(name):
        return NodeEntry(
            uuid=random_id(),
            macs=[dice.randbytes(6).hex(":") for _ in range(4)],
            node_name=name,
            state="out-of-service",
            reason="shutdown",
            extensions=extensions,
            managed=["label node-role.kubernetes.io/worker"],
            slots=Slots(before=images[0], after=images[1], boot=random_id(), before_entry="Talos-v1.12.6.efi"),
            journal={
                "power": {"inherited": [], "boot": random_id(), "since": since},
                "cordon": {"unschedulable": False, "since": since},
            },
        )

    names = [f"fra1-rack{number // 40:03}-worker{number:04}" for number in range(count)]
    journal = {"rotate": {"staged": names, "rebooted": names}}
    works = ("upgrade", "reboot", "reinstall", "kubelet", "kubelet-patch", "contract")
    kinds = ["control-plane", "defrag", *(f"{work}/{role}" for work in works for role in ("controlplane", "worker"))]
    return Record(
        contract="v1.12",
        cni="cilium",
        kube_proxy="replaced",
        paused=json.dumps({"by": "ansible@bastion.example.com", "since": since}),
        durations=json.dumps({kind: [[1800000000, 10000]] * 10 for kind in kinds}),
        journal=journal,
        nodes={name: entry(name) for name in names},
    )


def test_the_record_of_5000_nodes_fits_a_config_map_and_opens_whole():
    record = large_record(5000)
    data = record.to_data()
    assert sum(len(key) + len(value) for key, value in data.items()) < CONFIG_MAP_LIMIT
    assert read(data) == record
    # The admission policy reads these.
    assert data.keys() >= {"cni", "kubeProxy", "handover"}


def test_the_record_of_200_nodes_stays_readable_with_kubectl():
    assert json.loads(large_record(200).to_data()["node.fra1-rack000-worker0000"])["state"] == "out-of-service"
