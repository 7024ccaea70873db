"""The order of a rollout, with made-up nodes and no cluster."""

from types import SimpleNamespace
from typing import NamedTuple

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._engine import rollout


class Node(NamedTuple):
    name: str
    is_controlplane: bool


@pytest.mark.parametrize(
    ("interrupted", "order"),
    [(None, ["w1", "cp1", "w2"]), ("w1", ["w1", "cp1", "w2"]), ("w2", ["w2", "cp1", "w1"])],
)
def test_only_one_worker_goes_before_the_control_planes_as_the_canary(monkeypatch, interrupted, order):
    monkeypatch.setattr(rollout, "maintenance_of", lambda name: name == interrupted)
    monkeypatch.setattr(rollout, "workers_at_once", lambda *_: 1)
    record = SimpleNamespace(node=lambda name: name, entry=lambda name: SimpleNamespace(node_name=name))
    nodes = [Node("cp1", True), Node("w1", False), Node("w2", False)]
    waves = rollout.in_waves(None, record, nodes, with_canary=True)
    assert [[node.name for node in wave] for wave in waves] == [[name] for name in order]
