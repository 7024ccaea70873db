"""The start of the run, to which a `talos_window_end` without a date refers."""

from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.window_end import window_has_closed
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import run_file
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.playbooks import UpgradeVariables


def test_it_has_passed_for_a_later_cluster_that_first_asks_after_it(tmp_path, monkeypatch):
    began = datetime(2030, 1, 31, 2, tzinfo=UTC)
    end = f"{(began + timedelta(hours=1)).astimezone():%H:%M}"
    settings = parse_variables(UpgradeVariables, {"talos_window_end": end})

    def has_closed(cluster, hours):
        monkeypatch.setattr(clock, "now", lambda: began + timedelta(hours=hours))
        controller, files = SimpleNamespace(scratch=tmp_path), partial(run_file, tmp_path, cluster)
        return window_has_closed(SimpleNamespace(settings=settings, controller=controller, run_file=files))

    assert (has_closed("staging", 0), has_closed("prod", 2)) == (False, True)
