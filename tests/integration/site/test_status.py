"""The status shows what it can read, whatever happens to the nodes meanwhile."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readers import machines
from support.rolling import BARE, running_cluster


@pytest.mark.parametrize("host", ["w1", "cp1"])
def test_a_node_that_goes_down_between_its_probe_and_its_read_is_shown_as_unreachable(tmp_path, monkeypatch, host):
    find_machines = machines.find_machines
    with running_cluster(tmp_path, BARE, controlplanes=3, workers=1, no_storage=True) as cluster:

        def probe_then_switch_off(session, nodes):
            probes = find_machines(session, nodes)
            cluster.lab.fault("down", host)
            return probes

        monkeypatch.setattr(machines, "find_machines", probe_then_switch_off)
        rows = cluster.rows()
    stages = {name: row["stage"] for name, row in rows.items()}
    assert stages == {**dict.fromkeys(["cp1", "cp2", "cp3", "w1"], "running"), host: "unreachable"}
    assert [name for name, row in rows.items() if row["talos"] is None] == [host]
