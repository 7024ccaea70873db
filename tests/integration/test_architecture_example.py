"""The operation that docs/architecture.md shows as its example, run as it is written."""

import re
from functools import partial

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.service import read_record
from ansible_collections.bronze.talos.plugins.module_utils._contracts.plan import Confirmation, Plan
from ansible_collections.bronze.talos.plugins.module_utils._engine.maintenance import NodeWork
from ansible_collections.bronze.talos.plugins.module_utils._engine.operation import Operation
from ansible_collections.bronze.talos.plugins.module_utils._engine.rollout import in_waves, rollout
from ansible_collections.bronze.talos.plugins.module_utils._operations.registry import OPERATIONS
from ansible_collections.bronze.talos.plugins.modules import talos_operation
from support.paths import ROOT
from support.rolling import BARE, running_cluster


def test_the_example_gets_consent_check_mode_the_window_and_maintenance_from_the_engine(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    names = {
        each.__name__: each
        for each in (Confirmation, NodeWork, Operation, Plan, in_waves, partial, read_record, rollout)
    }
    exec(code, names)
    monkeypatch.setitem(OPERATIONS, "restart_kubelets", names["RestartKubelets"])
    documentation = talos_operation.DOCUMENTATION.replace("[upgrade,", "[restart_kubelets, upgrade,")
    monkeypatch.setattr(talos_operation, "DOCUMENTATION", documentation)
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=2, no_storage=True) as cluster:
        restart = partial(cluster.module, "talos_operation name=restart_kubelets", talos_nodes="w1,w2")
        with pytest.raises(Refusal, match="talos_confirm"):
            restart()
        assert restart(talos_confirm="lab", check_mode=True)["changed"]
        assert not restart(talos_confirm="lab", talos_window_end="2020-01-01T00:00:00Z")["changed"]
        assert cluster.new_writes() == []
        assert restart(talos_confirm="lab")["changed"]
        assert [(call["host"], call["rpc"]) for call in cluster.new_writes()] == [
            ("w1", "ServiceRestart"),
            ("w2", "ServiceRestart"),
        ]
        assert (cluster.out_of_service(), cluster.cordoned(), cluster.is_locked()) == (set(), set(), False)
        assert cluster.lab.audit() == []
