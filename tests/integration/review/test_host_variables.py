"""One task reads the variables of every host. What the hosts have in common must not be copied for each of them."""

from collections import Counter

import pytest
from ansible.vars.manager import VariableManager

from ansible_collections.bronze.talos.plugins.plugin_utils._inventory import HostVariables
from support.offline import PaperCluster

pytestmark = pytest.mark.usefixtures("offline_memo")

LISTS = ("ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "vars.ansible_play_hosts")


def test_hosts_share_the_plays_lists_and_literal_values_but_not_templates(tmp_path, monkeypatch):
    labels = {"own": "{{ inventory_hostname }}"} | {
        f"list{n}": f"{{{{ {name} | join('-') }}}}" for n, name in enumerate(LISTS)
    }
    paper = PaperCluster(tmp_path, talos_node_labels=labels)
    evaluated, copied = Counter(), Counter()
    evaluate, get_vars = HostVariables.evaluate, VariableManager.get_vars

    def counting_evaluate(variables, name, raw):
        evaluated[name] += 1
        return evaluate(variables, name, raw)

    def counting_get_vars(manager, *arguments, **keywords):
        variables = get_vars(manager, *arguments, **keywords)
        copied[variables.get("inventory_hostname")] += len(variables.get("ansible_play_hosts", ()))
        return variables

    monkeypatch.setattr(HostVariables, "evaluate", counting_evaluate)
    monkeypatch.setattr(VariableManager, "get_vars", counting_get_vars)
    paper.run("render")
    for host in ("w1", "w2"):
        assert paper.config(host).node_labels == {**dict.fromkeys(labels, "cp1-w1-w2"), "own": host}
        assert copied[host] == 1
    assert (evaluated["talos_endpoint"], evaluated["talos_node_labels"]) == (1, 3)


@pytest.mark.extended
def test_a_name_in_vars_files_may_depend_on_the_plays_hosts(tmp_path):
    paper = PaperCluster(tmp_path)
    for host in ("cp1", "w1", "w2"):
        (tmp_path / f"{host}.yml").write_text(f"talos_node_labels: {{file: {host}}}")
    task = {"bronze.talos.talos_render": None, "run_once": True}
    paper.run(paper.play([task], vars_files=["{{ ansible_play_hosts | first }}.yml"]))
    assert [paper.config(host).node_labels for host in ("w1", "w2")] == [{"file": "cp1"}] * 2
