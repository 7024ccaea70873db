"""Whether a snapshot fits the quota of the etcd that it is restored to."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.quota import quota_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

GIB = 1024**3


def causes(stated, size, *, is_compacted=False):
    flags = {} if stated is None else {"quota-backend-bytes": stated}
    config = MachineConfig(json.dumps({"version": "v1alpha1", "cluster": {"etcd": {"extraArgs": flags}}}))
    return " ".join(each.cause for each in quota_problems(config, size, is_compacted=is_compacted))


@pytest.mark.parametrize(
    ("stated", "quota"),
    [(None, 2 * GIB), ("0", 2 * GIB), (str(8 * GIB), 8 * GIB), (8 * GIB, 8 * GIB), (["1", str(8 * GIB)], 8 * GIB)],
)
def test_a_snapshot_must_be_smaller_than_the_quota(stated, quota):
    assert causes(stated, quota - 1) == ""
    assert f"exceed etcd's quota of {quota}," in causes(stated, quota)


def test_a_negative_quota_is_none():
    assert causes("-1", 100 * GIB, is_compacted=True) == ""


def test_a_compacted_copy_needs_room_to_grow():
    assert causes("1000", 900, is_compacted=True) == ""
    assert "leave less than 10%" in causes("1000", 901, is_compacted=True)
