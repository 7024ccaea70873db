"""The molecule scenario that `init` writes, with the real molecule."""

import re
import shutil

import pytest

from support.lab import BIN
from support.rehearsal import UserMachine, contents, needs_namespaces

pytestmark = [needs_namespaces, pytest.mark.extended, pytest.mark.long]


@pytest.fixture
def user(tmp_path):
    user = UserMachine(tmp_path)
    user.environment |= {"NO_COLOR": "1", "COLUMNS": "400"}
    user.run(BIN / "ansible-playbook", "bronze.talos.init", "-e", "talos_cluster_name=prod")
    return user


def test_it_builds_a_project_that_discover_has_drafted(user):
    blank = ["--blank=2", "--subnet=198.51.100.0/28", "--talos-version=v1.12.6", "--keep", user.root / "kept"]
    user.rehearse("ansible-playbook bronze.talos.discover -e talos_addresses=198.51.100.0/28", *blank)
    shutil.copytree(user.root / "kept/project", user.project, dirs_exist_ok=True)
    draft = (user.project / "inventory.yml").read_text()
    # Each host is listed under both roles. The first becomes the control plane, and the second the worker.
    is_chosen = iter([True, False, False, True])
    draft = re.sub(r"# (node-\w+:)", lambda host: host[1] if next(is_chosen) else host[0], draft)
    draft = draft.replace("static_addresses: false", "static_addresses: true")
    draft = draft.replace("# talos_storage_disk_s", "talos_storage_preset: longhorn-v1\n      talos_storage_disk_s")
    moved = 'ansible_host: "198.51.100.12"\n      talos_maintenance_address: "198.51.100.2"'
    user.write("inventory.yml", draft.replace('ansible_host: "198.51.100.2"', moved))
    before = contents(user.project)

    user.run(BIN / "molecule", "test").says("https://198.51.100.12:6443", "up to date", "The rehearsal passed")
    assert contents(user.project) == before


def test_it_fails_with_its_script_and_uses_the_machines_of_a_rehearsal_that_runs_it(user):
    user.write_inventory()
    user.write("molecule/default/rehearsal.sh", 'lab fault "$LAB_REHEARSAL" dhcp cp1; exit 3')
    run = user.rehearse('molecule test || echo "molecule failed"; cat "$LAB_REHEARSAL/lab/machines.json"')
    run.says("molecule failed", '"address": "192.0.2.111"')
