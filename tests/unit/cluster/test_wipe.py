from types import SimpleNamespace

from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import Resource
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.wipe import (
    Wipe,
    retirement_wipe,
    runtime_wipe,
)

ON_SYSTEM_DISK = {"type": "partition", "parentLocation": "/dev/sda"}
VOLUMES = {
    **dict.fromkeys(["META", "STATE", "EPHEMERAL", "ETCD", "u-scratch"], ON_SYSTEM_DISK),
    "KUBELET": {"type": "directory"},
    "u-longhorn": {"type": "partition", "parentLocation": "/dev/nvme0n1"},
    "u-whole": {"type": "disk", "location": "/dev/sdc"},
    "u-unprovisioned": {"type": "partition"},
    "e-someone-elses": {"type": "partition", "parentLocation": "/dev/sdd"},
}
SESSION = SimpleNamespace(
    talos=SimpleNamespace(
        get=lambda *_: [Resource(name, spec) for name, spec in VOLUMES.items()], spec=lambda *_: {"devPath": "/dev/sda"}
    )
)


def test_a_restore_keeps_the_config_and_reaches_etcds_own_partition():
    assert runtime_wipe(SESSION.talos, "") == Wipe(["EPHEMERAL", "ETCD"])


def test_a_removal_spares_data_volumes():
    assert retirement_wipe(SESSION.talos, "", with_data=False) == Wipe(["STATE", "EPHEMERAL", "ETCD"], [])


def test_data_on_the_system_disk_is_wiped_by_partition_and_other_data_by_disk():
    wipe = retirement_wipe(SESSION.talos, "", with_data=True)
    assert wipe == Wipe(["STATE", "EPHEMERAL", "ETCD", "u-scratch"], ["/dev/nvme0n1", "/dev/sdc"])
