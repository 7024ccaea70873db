"""A fleet with the real ansible-playbook, talosctl, etcd and API servers, and with real threads."""

import pytest

from support.fleet import running_fleet

pytestmark = [pytest.mark.long, pytest.mark.extended]


def test_production_is_upgraded_only_once_staging_has_succeeded_and_soaked(tmp_path):
    with running_fleet(tmp_path, in_memory=False) as fleet:
        fleet.give_workers_a_new_image()
        fleet.staging.lab.fault("fallback", "w1")
        fleet.project.fail("upgrade")
        assert (fleet.staging.restarted(), fleet.prod.new_writes(), fleet.prod.is_locked()) == (["w1"], [], False)

        fleet.project.environment["ANSIBLE_STDOUT_CALLBACK"] = "bronze.talos.progress"
        run = fleet.project.run("upgrade", talos_soak="10s").says("[staging] it has stayed healthy for 10 s")
        run.says("staging healthy 2/2", "prod healthy 2/2")
        assert (fleet.staging.restarted(), fleet.prod.restarted()) == (["w1"], ["w1"])
        assert fleet.staging.lab.audit() == fleet.prod.lab.audit() == []
