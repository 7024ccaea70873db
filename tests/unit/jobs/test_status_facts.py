from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.status.facts import snapshot_fact


@pytest.mark.parametrize(("under_awx", "state"), [(False, "none"), (True, "unknown")])
def test_a_missing_snapshot_folder_tells_nothing_in_the_fresh_checkout_of_an_awx_job(tmp_path, under_awx, state):
    session = SimpleNamespace(
        cluster=SimpleNamespace(name="prod", backup_dir=tmp_path / "backups"),
        controller=SimpleNamespace(under_awx=under_awx),
        settings=SimpleNamespace(backup_dir=None),
        has_bundle=True,
    )
    assert snapshot_fact(session, datetime(2027, 1, 2, tzinfo=UTC)).value["state"] == state
