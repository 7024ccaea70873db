"""The waves rely on the order in which Ansible runs includes, so this test uses the real command and its forks."""

import re

import yaml

from support.project import Project


def run_waves(directory, hosts, waves):
    """Return the hosts that each run of the node's task had, in order."""
    project = Project(directory)
    project.inventory.write_text(yaml.safe_dump({"all": {"hosts": dict.fromkeys(hosts)}}, sort_keys=False))
    role = directory / "roles" / "node" / "tasks" / "main.yml"
    role.parent.mkdir(parents=True)
    role.write_text(yaml.safe_dump([{"name": "Work", "ansible.builtin.debug": {"msg": "done"}}]))
    task = {
        "ansible.builtin.import_role": {"name": "bronze.talos._run", "tasks_from": "waves"},
        "vars": {"_run_waves": waves, "_run_node_role": "node", "_run_nodes": hosts},
    }
    sections = project.run(project.play([task])).output.split("TASK [")
    return [sorted(re.findall(r"^ok: \[(\w+)\]", each, re.M)) for each in sections if each.startswith("node : Work")]


def test_waves_run_in_their_own_order_and_not_in_the_inventorys(tmp_path):
    waves = [["w3"], ["cp2"], ["cp1"], ["w1", "w2"]]
    assert run_waves(tmp_path, ["cp1", "cp2", "w1", "w2", "w3", "idle"], waves) == waves
