"""Which files init and discover write, in folders that hold more or less already."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.project.folder import ProjectFolder
from ansible_collections.bronze.talos.plugins.module_utils._cluster.project.skeleton import cluster_of_unedited
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import ClusterFolder
from ansible_collections.bronze.talos.plugins.module_utils._jobs.discovery.output import keep_draft
from ansible_collections.bronze.talos.plugins.module_utils._jobs.init.init import init
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.output import _blockers
from support.migration import files_in

PROJECT = {".gitignore", "ansible.cfg", "inventory.yml", "requirements.yml", "site.yml"}
SCENARIO = {f"molecule/default/{name}" for name in ("molecule.yml", "converge.yml", "rehearsal.sh")}
TEMPLATE = "clusters/prod/group_patches/all/static-address.yaml.j2"
DRAFT = 'all:\n  vars:\n    talos_cluster_name: "prod"\n  hosts:\n    node-a:\n'


class Run:
    """One run in the working directory, of which `said` has the output."""

    def __init__(self, *, check_mode=False, under_awx=False, hosts=(), environment=None, **variables):
        self.said = []
        controller = SimpleNamespace(
            under_awx=under_awx,
            environment=environment or {},
            host_names=lambda: set(hosts),
            default_inventories=lambda: [Path.cwd() / "inventory.yml"] if Path("ansible.cfg").exists() else [],
            say=self.said.append,
            warn=self.said.append,
        )
        variables = {"talos_cluster_name": "prod", **variables}
        self.context = SimpleNamespace(controller=controller, check_mode=check_mode, variables=variables)

    def init(self):
        return init(self.context)

    def discover(self, text=DRAFT, named=None, cluster="prod"):
        folder = ClusterFolder(Path.cwd() / "clusters" / cluster)
        return keep_draft(self.context, ProjectFolder(self.context), folder, text, named)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_init_writes_a_project_once_and_in_check_mode_only_lists_it(folder):
    predicted = Run(check_mode=True).init()
    assert not list(folder.iterdir())
    assert Run().init() == predicted
    assert set(files_in(folder)) == PROJECT | SCENARIO | {"clusters/prod/.gitkeep"}
    assert not Run().init()["changed"]


def test_init_keeps_what_is_there_also_under_another_name(folder):
    for name in (
        "site.yaml",
        "collections/requirements.yml",
        ".gitignore",
        "hosts.ini",
        "molecule/default/molecule.yml",
    ):
        write(name, "mine")
    before = files_in(folder)
    Run().init()
    assert files_in(folder) == before | {"clusters/prod/.gitkeep": ""}


@pytest.mark.parametrize("name", [None, "../prod", "{{ 1 }}"])
def test_init_needs_a_plain_name(folder, name):
    with pytest.raises(Refusal, match="talos_cluster_name"):
        Run(talos_cluster_name=name).init()
    assert not list(folder.iterdir())


def test_the_name_and_the_folder_stay_text():
    Run(talos_cluster_name="007", talos_cluster_dir="my {{ keys }}").init()
    stated = {"talos_cluster_name": "007", "talos_cluster_dir": "my {{ keys }}"}
    assert cluster_of_unedited(Path("inventory.yml")) == stated
    assert '!unsafe "my {{ keys }}"' in Path("inventory.yml").read_text()


def test_requirements_never_ask_galaxy_for_this_collection():
    Run().init()
    entries = yaml.safe_load(Path("requirements.yml").read_text())["collections"]
    galaxy = yaml.safe_load((Path(__file__).parents[4] / "galaxy.yml").read_text())
    assert {each["name"]: each["version"] for each in entries} == galaxy["dependencies"]


@pytest.mark.parametrize(("text", "is_added"), [("[defaults]\nforks = 3\n", False), ("[defaults]\n# a = b\n", True)])
def test_no_ansible_cfg_hides_the_users_settings(tmp_path, text, is_added):
    write(tmp_path / "own.cfg", text)
    run = Run(ansible_config_file=str(tmp_path / "own.cfg"))
    run.discover()
    assert Path("ansible.cfg").exists() is is_added
    assert ("site.yml -i inventory.yml --check" in run.said[-1]) is not is_added


def test_init_hides_the_users_config_and_keeps_only_what_a_run_needs(tmp_path):
    own = "[defaults]\ninventory = hosts\ncollections_path = mine:~/more ; both\nvault_password_file = 100%.txt\n"
    write(tmp_path / "own.cfg", f"{own}vault_identity_list = a@x,\n  b@y\n[galaxy_server.hub]\ntoken = t0ken\n")
    usual = tmp_path / "hosts"
    run = Run(hosts=["nas"], ansible_config_file=str(tmp_path / "own.cfg"), ansible_inventory_sources=[str(usual)])
    run.context.controller.default_inventories = lambda: [usual]

    run.init()

    assert Path("inventory.yml").exists()
    assert Path("ansible.cfg").read_text().splitlines()[-3:] == [
        f"collections_path = {tmp_path}/mine:~/more",
        f"vault_password_file = {tmp_path}/100%.txt",
        "vault_identity_list = a@x, b@y",
    ]
    assert "t0ken" not in Path("ansible.cfg").read_text()
    assert f"instead of {tmp_path}/own.cfg" in run.said[1]


def test_init_names_a_variable_that_wins_over_its_config():
    run = Run(environment={"ANSIBLE_INVENTORY": "/hosts"})
    run.init()
    assert Path("ansible.cfg").exists()
    assert "unset ANSIBLE_INVENTORY" in run.said[1]


def test_a_scan_that_finds_fewer_machines_says_so():
    Run().discover(f"{DRAFT}    node-b:\n")
    run = Run()
    run.discover()
    assert "lacks node-b of the earlier draft" in run.said[0]


def test_a_second_cluster_leaves_the_draft_of_the_first():
    Run().init()
    Run().discover()
    Run().discover(DRAFT.replace("prod", "staging"), cluster="staging")
    assert Path("inventory.yml").read_text().startswith(DRAFT)
    assert "staging" in Path("discovered.yml").read_text()


def test_the_template_of_discover_is_in_an_imports_way_only_once_it_is_edited(folder):
    Run().discover()
    cluster = ClusterFolder(folder / "clusters" / "prod")
    assert not list(_blockers(None, {}, cluster))
    write(TEMPLATE, "machine: {}")
    assert list(_blockers(None, {}, cluster))


def test_no_import_may_replace_a_draft_whose_cluster_has_keys():
    Run().discover()
    write("clusters/prod/secrets.yaml", "keys")
    assert not ProjectFolder(Run().context).has_unedited_inventory


def test_a_world_writable_folder_gets_a_warning_and_a_command_that_works_there(folder):
    folder.chmod(0o777)
    run = Run()
    run.discover()
    assert f"chmod o-w {folder}" in run.said[1]
    assert "`ansible-playbook site.yml -i inventory.yml --check`" in run.said[2]


def test_awx_gets_only_the_draft(folder):
    with pytest.raises(Refusal, match="vanishes"):
        Run(under_awx=True).init()
    Run(under_awx=True).discover()
    assert files_in(folder) == {"discovered.yml": DRAFT}


def test_discover_alone_writes_the_project_and_the_released_file(folder):
    predicted = Run(check_mode=True).discover()
    assert not list(folder.iterdir())
    assert Run().discover() == predicted
    assert set(files_in(folder)) == PROJECT | {"discovered.yml", TEMPLATE}
    assert Path("inventory.yml").read_text().startswith(DRAFT)
    assert not Run().discover()["changed"]


@pytest.mark.parametrize("saved", [{}, {"newline": "\r\n"}, {"encoding": "utf-8-sig"}, {"encoding": "utf-16"}])
def test_each_draft_replaces_an_inventory_that_nobody_has_edited(saved):
    Run().init()
    inventory = Path("inventory.yml")
    inventory.write_text(inventory.read_text().replace("\n", " \n") + "\n", **saved)
    for text in (DRAFT, f"{DRAFT}    node-b:\n"):
        assert Run().discover(text)["path"] == str(inventory.absolute())
        assert inventory.read_text().startswith(text)
    assert not Path("discovered.yml").exists()


@pytest.mark.parametrize("reason", ["a comment", "emptied", "roles elsewhere", "a secrets bundle"])
def test_an_inventory_that_is_edited_or_in_use_is_kept(reason):
    Run().init()
    inventory = Path("inventory.yml")
    edits = {"a comment": f"{inventory.read_text()}# mine\n", "emptied": ""}
    inventory.write_text(before := edits.get(reason, inventory.read_text()))
    if reason == "a secrets bundle":
        write("clusters/prod/secrets.yaml", "keys")

    Run(groups={"talos_controlplane": ["a"] if reason == "roles elsewhere" else []}).discover()

    assert (inventory.read_text(), Path("discovered.yml").read_text()) == (before, DRAFT)


def test_a_project_with_an_inventory_and_patches_of_its_own_gets_neither(folder):
    write("clusters/prod/group_patches/all/network.yaml", "mine")
    run = Run(hosts=["cp1"], ansible_inventory_sources=["/elsewhere/prod.yml"])
    run.discover()
    assert not set(files_in(folder)) & {"inventory.yml", "ansible.cfg", TEMPLATE}
    assert "Copy the new hosts from discovered.yml" in run.said[-1]


def test_a_named_draft_is_the_only_one_and_the_projects_inventory(folder):
    Run().discover(named=folder / "rack.yml")
    assert set(files_in(folder)) == PROJECT - {"inventory.yml"} | {"rack.yml", TEMPLATE}
    assert "inventory = rack.yml" in Path("ansible.cfg").read_text()
