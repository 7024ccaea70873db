from datetime import UTC, datetime, timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.runs import Run, run_id
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.holder import Holder

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("playbooks", "name"),
    [
        (["bronze.talos.upgrade"], "upgrade"),
        (["plays/night (2), b.yml"], "night (2), b"),
        (["a.yml", "b.yaml"], "a and b"),
        ([], ""),
    ],
)
def test_a_runs_identity_tells_its_owner_and_its_playbook(playbooks, name):
    assert Run.of(run_id("AWX job 7", playbooks, "ansible-local-1x")) == ("AWX job 7", name)


def test_an_identity_of_another_form_is_shown_as_it_is():
    assert Run.of("somebody") == ("somebody", "")


@pytest.mark.parametrize(("age", "is_running", "left"), [(101, True, 199), (151, False, 149), (301, False, 0)])
def test_a_run_that_has_missed_a_renewal_is_not_running_although_its_lease_still_holds(age, is_running, left):
    spec = {"holderIdentity": "a", "leaseDurationSeconds": 300, "renewTime": (NOW - timedelta(seconds=age)).isoformat()}
    holder = Holder.of({"metadata": {}, "spec": spec}, NOW, 60)
    assert (holder.is_running, holder.seconds_left) == (is_running, left)
