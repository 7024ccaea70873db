from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.quiesce import resume_blockers

OFF_SINCE = datetime(2030, 1, 2, tzinfo=UTC)
READY = SimpleNamespace(name="w1", fault="", runs_instance_manager=True, disks=[SimpleNamespace(awaits_node=False)])


def pod(day):
    containers = [{"state": {"running": {"startedAt": f"2030-01-0{day}T00:00:00Z"}}}]
    return {
        "spec": {"nodeName": "w1"},
        "status": {"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": containers},
    }


@pytest.mark.parametrize(
    ("since", "days", "blocks"),
    [(OFF_SINCE, [3, 3], False), (OFF_SINCE, [3, 1], True), (OFF_SINCE, [3], True), (None, [1, 1], False)],
)
def test_a_status_from_before_the_shutdown_lets_no_volume_attach(since, days, blocks):
    found = resume_blockers(SimpleNamespace(nodes={"w1": READY}), {"w1": since}, list(map(pod, days)))
    assert bool(list(found)) == blocks
