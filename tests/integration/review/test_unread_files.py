"""Inventory and variable files that Ansible leaves unread because of their names. No node is involved."""

import pytest
import yaml

from support.offline import PaperCluster

pytestmark = pytest.mark.usefixtures("offline_memo")

SETTING = "talos_wait_timeout: 5\n"
WORKERS = "talos_worker:\n  hosts:\n    w3: {ansible_host: 192.0.2.23}\n"


@pytest.fixture
def cluster(tmp_path):
    return PaperCluster(tmp_path)


def write(cluster, files):
    for name, content in files.items():
        path = cluster.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def find_clusters(cluster):
    """Also show whether Ansible has read the setting, so that each test proves what its message claims."""
    show = {"ansible.builtin.debug": {"msg": "{{ inventory_hostname }} waits {{ talos_wait_timeout | default(0) }}"}}
    return cluster.run(cluster.play([{"bronze.talos.talos_clusters": {}, "run_once": True}, show]))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("inventory.YML", "the extension .YML, because it compares the case too. Rename it to inventory.yml."),
        ("inventory.yml.txt", "the extension .txt as YAML. Its name must end in one of .yaml, .yml, .json."),
    ],
)
def test_the_extension_is_named_as_the_cause_of_an_empty_inventory(cluster, name, words):
    cluster.inventory = cluster.inventory.rename(cluster.directory / name)
    cluster.fail("validate").says(f"{name}: Ansible does not", words)


def test_an_inventory_that_does_not_exist_is_named_with_the_file_beside_it(cluster):
    cluster.inventory.rename(cluster.directory / "inventory.YML")
    cluster.fail("validate").says("inventory.yml: it does not exist. Did you mean inventory.YML?")


def test_the_extension_is_not_blamed_for_a_mistake_in_an_ini_file(cluster):
    cluster.inventory = cluster.directory / "hosts.ini"
    cluster.inventory.write_text("[talos_controlplane:hots]\ncp1\n")
    assert "the extension" not in cluster.fail("validate").says("it has no host in the groups").text


def test_unread_files_of_an_inventory_directory_are_named(cluster):
    files = dict.fromkeys(("a.Yaml", "b.txt", "c.yml.bak", ".d.yml", "README.md"), WORKERS)
    files |= {"hosts.yml": cluster.inventory.read_text(), "notes.txt": "Racks", "more.ini": "[talos_worker]\nw1\n"}
    write(cluster, {f"inventory/{name}": content for name, content in files.items()})
    cluster.inventory = cluster.directory / "inventory"
    run = find_clusters(cluster).says(
        "a.Yaml: Ansible does not know the extension .Yaml", "b.txt: Ansible skips files with the extension .txt"
    )
    assert "w3 waits" not in run.text
    assert [name for name in files if f"{name}: Ansible" in run.text] == ["a.Yaml", "b.txt"]


def test_variable_files_that_ansible_does_not_read_are_named(cluster):
    unread = {
        "group_vars/all.YML": "Ansible does not read variables from a file with the extension .YML",
        "group_vars/talos_worker/disks.yml.j2": "Ansible does not read variables from a file with the extension .j2",
        "group_vars/talos_worker/conf.d/a.yml": "Ansible reads only one file or directory",
        "group_vars/talos_worker.yml": "Ansible reads only one file or directory",
        "group_vars/talos_controlplanes.yml": "Ansible does not read it, because nothing in the inventory is named",
        "host_vars/w1.yaml": "Ansible reads only one file or directory",
        "host_vars/cp1.yml.yml": "Ansible reads only one file or directory",
        "host_vars/W2.yml": "Ansible does not read it, because nothing in the inventory is named W2. Did you mean w2?",
    }
    write(cluster, {**dict.fromkeys(unread, SETTING), "host_vars/w1.yml": "rack: 1\n"})
    run = find_clusters(cluster).says(*(f"{name}: {cause}" for name, cause in unread.items()))
    assert "waits 5" not in run.text


def test_files_that_are_read_or_left_out_on_purpose_give_no_warning(cluster):
    others = ("all.yml.bak", "all.sops.yml", "all/.old.yml", "all/talos.yml.example", "staging.YML")
    files = {f"group_vars/{name}": SETTING for name in ("all/talos", "all/more/talos.yaml", *others)}
    files |= {"host_vars/w1.json": '{"talos_hostname": "one"}', "host_vars/w11.yml": SETTING}
    files |= {"host_vars/w2.YML": yaml.safe_dump({"rack": 1}), "group_vars/all/key.pem": "$ANSIBLE_VAULT;1.1;AES256"}
    write(cluster, files)
    assert "WARNING" not in find_clusters(cluster).says("w1 waits 5").text
