"""The commands in messages, as the user sees them."""

import ast
import re
import shlex

import pytest
from ansible import constants
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

from ansible_collections.bronze.talos.plugins.module_utils._base.commands import HOST, again, command, extra_variable
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Problem, Refusal, TalosError
from ansible_collections.bronze.talos.plugins.plugin_utils._invocation import Invocation
from support.paths import ROOT

PLAYBOOKS = {path.stem for path in (ROOT / "playbooks").glob("[!_]*.yml")}
DOWNTIME = Problem("etcd", "it would stop", "Add -e talos_allow=downtime to accept that.")


def invocation(variables=None, under_awx=False, **arguments):
    defaults = {"args": ("site.yml",), "inventory": constants.DEFAULT_HOST_LIST, "tags": ("all",)}
    return Invocation(defaults | arguments, variables or {}, under_awx)


def words(message):
    return shlex.split(message.split("`")[1])


def test_a_command_gets_the_options_that_select_and_open_the_inventory():
    assert invocation().complete(command("upgrade")) == "`ansible-playbook bronze.talos.upgrade`"
    run = invocation(inventory=("my site's.yml", "b"), ask_vault_pass=True, subset="prod:!w1", extra_vars=("@v.yml",))
    assert words(run.complete(command("upgrade")))[2:] == [
        *("-i", "my site's.yml", "-i", "b", "--ask-vault-pass", "-e", "@v.yml", "--limit", "prod:!w1")
    ]


@pytest.mark.parametrize(
    ("extra_vars", "allowed"), [((), "downtime,multi_step"), (("talos_allow=downtime",), "multi_step")]
)
def test_another_command_keeps_the_inventorys_overrides_and_not_those_of_this_run(extra_vars, allowed):
    run = invocation({"talos_allow": ["downtime"]}, extra_vars=extra_vars)
    assert words(run.complete(command("upgrade", allow="multi_step")))[2:] == ["-e", f"talos_allow={allowed}"]


def test_a_command_for_named_hosts_has_those_of_its_problem_and_no_limit():
    problem = Problem("the machine", "it is gone", f"Run {command('remove', HOST)}.")
    refusal = Refusal(problem.on("w1"), problem.on("w2"))
    assert words(invocation(subset="cp1").explain(refusal))[1:] == ["bronze.talos.remove", "-e", "talos_nodes=w1,w2"]
    assert "talos_nodes=w1,w2" in refusal.problems[0].as_result()["remedy"]


def test_a_run_is_repeated_for_the_same_nodes_and_other_extra_variables_are_only_named():
    run = invocation({"talos_nodes": ["w1", "w2"]}, extra_vars=("talos_nodes=w1,w2 password=hunter2", '{"key": "k3y"}'))
    assert run.explain(TalosError(f"Run {again('shutdown')}.")).splitlines() == [
        "Run `ansible-playbook bronze.talos.shutdown -e talos_nodes=w1,w2` again.",
        "Add this run's -e for key, password to the command.",
    ]


def test_consent_is_added_to_what_the_run_has_and_the_whole_command_follows():
    variables = {"talos_allow": ["rename"], "talos_nodes": "w1"}
    run = invocation(variables, check=True, skip_tags=("cni",), extra_vars=("talos_nodes=w1",))
    wipe = Problem("talos_confirm", "it wipes", "Add -e talos_confirm=HOST.", ("w1",))
    *problems, last = run.explain(Refusal(DOWNTIME, wipe)).splitlines()
    assert "Add -e talos_allow=rename,downtime to accept that." in problems[1]
    assert " ".join(words(last)) == (
        "ansible-playbook site.yml --skip-tags cni --check "
        "-e talos_allow=rename,downtime -e talos_confirm=w1 -e talos_nodes=w1"
    )


def test_the_nodes_of_one_play_are_not_forced_on_the_whole_playbook():
    last = invocation({"talos_nodes": "w1"}).explain(Refusal(DOWNTIME)).splitlines()[-1]
    assert words(last) == ["ansible-playbook", "site.yml", "-e", "talos_allow=downtime"]


def test_a_check_is_repeated_as_a_check():
    assert "--check" in words(invocation(check=True).complete(again("restore")))


def test_no_whole_command_is_offered_if_consent_would_not_be_enough():
    assert "`" not in invocation().explain(Refusal(DOWNTIME, Problem("talos_version", "it is not set")))
    assert "`" not in invocation().explain(Refusal(Problem("a node", "it is gone", "Add -e talos_confirm=NAME.")))


def test_awx_is_told_of_jobs_and_variables():
    run = invocation(under_awx=True, inventory=("/runner/inventory/hosts",), extra_vars=("@/runner/env/extravars",))
    assert run.complete(f"Run {command('resume', 'w1')}.") == "Run the resume job with talos_nodes=w1."
    assert run.complete(command("rotate")) == "`ansible-playbook bronze.talos.rotate` (in a checkout, not in AWX)"
    assert run.explain(Refusal(DOWNTIME)) == "etcd: it would stop. Add talos_allow=downtime to accept that."


@pytest.mark.parametrize("value", ["/my files/a's.db", "$(reboot) `id`", "{{ 1 + 1 }}", 'a\\b"c=d'])
def test_a_value_stays_text_for_the_shell_and_for_ansible(value):
    _, word = shlex.split(extra_variable("talos_snapshot", value))
    assert Templar().template(DataLoader().load(word)) == {"talos_snapshot": value}
    assert "`" not in word


def test_messages_name_only_playbooks_that_exist_and_never_as_files():
    named, as_files = set(), []
    a_file = re.compile(rf"\b(?:[Rr]un|with|[Ss]ee|then) (?:{'|'.join(PLAYBOOKS)})\.yml")
    for path in (ROOT / "plugins").rglob("*.py"):
        source = path.read_text()
        named |= set(re.findall(r"""[{( ](?:command|again)\(["'](\w+)["']""", source))
        # The admission policy's messages are stored in clusters, and shown by kubectl.
        if a_file.search(source) and path.name != "admission.py":
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
            texts = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            as_files += [(path.name, text) for text in texts if a_file.search(str(text))]
    assert {"site", "upgrade"} <= named <= PLAYBOOKS
    assert not as_files


def test_a_command_keeps_the_runs_clusters_unless_it_names_its_own_target():
    run = invocation({"talos_clusters": "staging"}, extra_vars=("talos_clusters=staging",))
    for message in (command("site"), again("site")):
        assert words(run.complete(message))[2:] == ["-e", "talos_clusters=staging"]
    assert words(run.complete(command("site", clusters="prod")))[2:] == ["-e", "talos_clusters=prod"]
