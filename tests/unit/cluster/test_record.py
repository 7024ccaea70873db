import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import Record

STORED = {
    "format": "1",
    "contract": "v1.12",
    "cni": "cilium",
    "kubeProxy": "replaced",
    "handover": "done",
    "later": "kept",
    "node.w1": '{"uuid":"u","macs":["m"],"nodeName":"w1","state":"out-of-service","restore":{"a":1},"later":2}',
}


def test_a_stored_record_opens_whole_and_keeps_what_a_later_release_added():
    record = Record.from_data(STORED)
    entry = record.node("w1")
    assert (entry.uuid, entry.macs, entry.node_name, entry.restore) == ("u", ["m"], "w1", {"a": 1})
    written = record.to_data()
    assert {key: written[key] for key in STORED if key != "node.w1"}.items() <= STORED.items()
    assert '"later":2' in written["node.w1"]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"format": "2"}, "Upgrade the collection"), ({"node.w1": "{"}, "damaged"), ({"cni": "x"}, "damaged: cni")],
)
def test_a_record_that_cannot_be_read_blocks(change, words):
    with pytest.raises(Refusal, match=words):
        Record.from_data({**STORED, **change})
