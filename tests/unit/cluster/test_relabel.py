from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import NodeEntry, Record
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.relabel import Hardware, relabel
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node


def entry(machine, **more):
    """Machine 1 is the Node w1. They are cheap boards with one UUID."""
    return NodeEntry(uuid="same", macs=[f"mac{machine}"], node_name=f"w{machine}", **more)


def relabelled(entries, hosts):
    """`hosts` gives each one's hostname, and the machine that answers at its address."""
    record = Record(contract="v1.12", cni="cilium", kube_proxy="replaced", nodes=entries)
    nodes = [
        Node(name, "worker", name, (), SimpleNamespace(hostname=hostname)) for name, (hostname, _) in hosts.items()
    ]
    machines = {name: machine and Hardware("same", [f"mac{machine}"]) for name, (_, machine) in hosts.items()}
    relabel(record, nodes, hosts, lambda node: machines[node.name])
    return record.nodes


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        pytest.param({"w9": ("w1", 1), "w2": (None, 2)}, {"w9": 1, "w2": 2}, id="renamed"),
        pytest.param({"w9": (False, 1), "w2": (None, 2)}, {"w9": 1, "w2": 2}, id="renamed, and named by Talos"),
        pytest.param({"w9": ("w1", None), "w2": (None, 2)}, {"w9": 1, "w2": 2}, id="renamed, and dead"),
        pytest.param({"w1": ("w2", 2), "w2": ("w1", 1)}, {"w1": 2, "w2": 1}, id="labels swapped"),
        pytest.param({"w9": ("w1", 1), "w1": ("w2", 2)}, {"w9": 1, "w1": 2}, id="label passed on"),
        pytest.param({"w1": ("w2", 2), "w9": ("w1", 1)}, {"w9": 1, "w1": 2}, id="label passed on first"),
        pytest.param({"w1": (None, 2), "w2": (None, 1)}, {"w1": 1, "w2": 2}, id="addresses mixed up"),
        pytest.param({"w1": ("w2", 1)}, {"w1": 1, "w2": 2}, id="hostname of a dropped host"),
        pytest.param({"w1": (None, 1), "w3": (None, None)}, {"w1": 1, "w2": 2}, id="one dropped, one new"),
    ],
)
def test_an_entry_follows_its_machine(hosts, expected):
    after = relabelled({"w1": entry(1), "w2": entry(2)}, hosts)
    assert after == {host: entry(machine) for host, machine in expected.items()}


def test_twins_become_one_entry_that_still_has_all_to_restore():
    cordoned = entry(1, state="out-of-service", reason="evacuate", journal={"cordon": {}})
    assert relabelled({"w1": cordoned, "w9": entry(1)}, {"w9": ("w1", None)}) == {"w9": cordoned}


def test_no_machine_is_asked_while_the_inventory_and_the_record_agree():
    record = Record(contract="v1.12", cni="cilium", kube_proxy="replaced", nodes={"w1": entry(1)})
    nodes = [Node(name, "worker", name, (), SimpleNamespace(hostname=None)) for name in ("w1", "new")]
    assert relabel(record, nodes, ["w1", "new"], pytest.fail) == []
