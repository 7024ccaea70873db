"""The start and finish hooks, the result and the run's metrics, through the playbooks."""

import json
from base64 import b64encode
from textwrap import indent

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.run_hooks import GIVEN_TO_HOOKS
from ansible_collections.bronze.talos.plugins.module_utils._jobs.run.failure import WITHHELD_MESSAGE, WITHHELD_TASK
from support.memory.forks import Checkpoint
from support.metrics import outcomes_in, read_metrics
from support.paths import ROOT
from support.planted_secrets import VAULT
from support.rolling import BARE, running_cluster
from support.second_cluster import add_second_cluster

PLAYBOOKS = sorted(path.stem for path in ROOT.glob("playbooks/[a-z]*.yml") if "_start.yml" in path.read_text())
NO_LOG = "A task with no_log has failed."
SECRET = "walnut-grove-81"
W1 = {"talos_nodes": "w1", "talos_allow": "downtime"}
CONFIRMED = {"talos_confirm": "lab", "talos_allow": "downtime"}


class Hooked:
    """A cluster whose hooks print what they see."""

    def __init__(self, cluster):
        self.cluster, self.project, self.lab = cluster, cluster.project, cluster.lab
        self.metrics = self.project.home / "talos.prom"
        self.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        self.project.set(talos_metrics_file=str(self.metrics))
        self.hook("start")
        self.hook("finish")

    def hook(self, moment, *tasks):
        shown = {"start": "talos_run", "finish": "talos_result"}.get(moment, "none")
        announce = {"ansible.builtin.debug": {"msg": f"{moment} saw {{{{ {shown} | to_json }}}}"}}
        (path := self.project.home / f"{moment}.yml").write_text(yaml.safe_dump([announce, *tasks]))
        self.project.set(**{f"talos_{moment}_tasks": str(path)})

    def attempt(self, playbook, *options, **variables):
        """Return the result, which the finish hook has seen exactly once."""
        self.run = self.project.attempt(playbook, *options, **variables)
        assert "no such variable" not in self.run.text
        assert len(self.seen("finish")) == 1, self.run.output
        (result,) = self.seen("finish")
        assert result == self.run.artifact("bronze_talos_result")
        assert (self.run.code == 0) == (result["outcome"] in ("succeeded", "unfinished")), self.run.output
        return result

    def seen(self, moment):
        lines = (line.strip() for line in self.run.output.splitlines() if f'"msg": "{moment} saw ' in line)
        return [json.loads(json.loads(f"{{{line}}}")["msg"].partition(" saw ")[2]) for line in lines]

    def succeed(self, playbook, **variables):
        result = self.attempt(playbook, **variables)
        assert (result["playbook"], result["outcome"]) == (playbook, "succeeded"), self.run.output
        assert self.seen("start") == [
            {"playbook": playbook, "clusters": ["lab"], "check_mode": False, "started": result["started"]}
        ]
        assert outcomes_in(self.metrics)[playbook] == "succeeded"
        return result

    def plant_secret(self):
        (password := self.project.home / "password").write_text("open sesame")
        self.project.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(password)
        (folder := self.project.directory / "group_vars").mkdir()
        (folder / "all.yml").write_text(f"token: !vault |\n{indent(VAULT.encrypt(SECRET).decode(), '  ')}")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcome")
    with running_cluster(folder, BARE, controlplanes=1, workers=1, no_storage=True, in_memory=True) as cluster:
        hooked, checkpoint = Hooked(cluster), Checkpoint(cluster.lab)
        yield lambda body: checkpoint.run(body, hooked)


@pytest.mark.extended
def test_a_hook_may_call_our_modules(case):
    def body(hooked):
        call = {"bronze.talos.talos_clusters": None, "vars": dict.fromkeys(GIVEN_TO_HOOKS, "given")}
        hooked.hook("start", call)
        assert not hooked.succeed("resume", **W1)["changed"]

    case(body)


def test_a_failed_hook_shows_the_finish_hook_no_secret(case):
    def body(hooked):
        hooked.plant_secret()
        message = "{{ token }} {{ token | b64encode }} {{ token | reverse }}"
        hooked.hook("start", {"name": "Post to {{ token }}", "ansible.builtin.fail": {"msg": message}})
        result = hooked.attempt("reboot", **W1)
        assert SECRET[::-1] in hooked.run.output
        assert not [each for each in (SECRET, b64encode(SECRET.encode()).decode(), SECRET[::-1]) if each in str(result)]
        assert (result["outcome"], result["failure"]["msg"]) == ("failed", WITHHELD_MESSAGE)
        assert not hooked.cluster.new_writes()

    case(body)


def test_a_refusal_reaches_the_finish_hook_with_its_problems(case):
    def body(hooked):
        result = hooked.attempt("reboot", talos_nodes="cp1")
        assert (result["outcome"], result["changed"]) == ("refused", False)
        assert "talos_allow=downtime" in str(result["failure"]["problems"])
        assert result["summary"].startswith("reboot: lab was refused. ")
        assert outcomes_in(hooked.metrics) == {"reboot": "refused"}

    case(body)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("task", "name", "message"),
    [
        ({"name": "Check the app", "ansible.builtin.fail": {"msg": "It is down."}}, "Check the app", "It is down."),
        ({"name": "Post", "ansible.builtin.command": "ls {{ token }}"}, "Post", WITHHELD_MESSAGE),
        ({"name": "To {{ token }}", "ansible.builtin.debug": {"msg": "{{ {}[token] }}"}}, None, WITHHELD_MESSAGE),
        ({"name": "Quiet", "ansible.builtin.fail": {"msg": "{{ token }}"}, "no_log": True}, "Quiet", NO_LOG),
        ({"name": "Ours", "bronze.talos.talos_lock": {"state": "{{ token }}"}}, "Ours", WITHHELD_MESSAGE),
        ({"name": "Ours", "bronze.talos.talos_info": {"nodes": ["{{ token }}"]}}, "Ours", WITHHELD_MESSAGE),
    ],
)
def test_a_node_hook_that_fails_is_named_without_its_secret(case, task, name, message):
    def body(hooked):
        hooked.plant_secret()
        hooked.hook("after_node", task)
        result = hooked.attempt("reboot", **W1)
        assert SECRET not in str(result)
        assert (result["outcome"], result["changed"], result["failure"]["hosts"]) == ("failed", True, ["w1"])
        assert result["failure"]["task"] in ([name] if name else [WITHHELD_TASK, task["name"]])
        assert result["failure"]["msg"] == message

    case(body)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- name: [\n", "YAML parsing failed"),
        ("name: Post\n", "must be a list of tasks"),
        ("- Post\n", "must be a list of tasks"),
        ("- block: []\n  rescue:\n", "malformed block"),
        ("- block: []\n  wehn: true\n", "at line 2: 'wehn'"),
        ("- import_tasks: start.yml\n- no.such.module:\n", "no.such.module"),
        ("- import_tasks: missing.yml\n", "it imports missing.yml, which does not exist"),
        ("- import_tasks: broken.yml\n", "it imports itself"),
        (VAULT.encrypt("[]").decode(), "needs a Vault password"),
        ("- hosts: localhost\n  tasks: []\n", "without a play around them"),
        ("- block: []\n  always: [{no.such.module: {}}]\n", "no.such.module"),
        ("- ansible.builtin.debug:\n  wehn: true\n", "wehn"),
        ("- name: Nothing\n", "no module/action"),
    ],
)
def test_a_hook_that_ansible_cannot_parse_is_refused_before_any_change(case, text, cause):
    def body(hooked):
        (broken := hooked.project.home / "broken.yml").write_text(text)
        assert cause in hooked.attempt("reboot", talos_start_tasks=str(broken), **W1)["failure"]["msg"]
        hooked.project.fail("reboot", talos_finish_tasks=str(broken), **W1).says("talos_finish_tasks:", cause)
        assert not hooked.cluster.new_writes()

    case(body)


@pytest.mark.extended
@pytest.mark.parametrize("text", [f"- shell: curl {SECRET} '", f"- uri: {{password: !{SECRET} }}", f"- - {SECRET}"])
def test_a_mistake_in_an_encrypted_hook_shows_the_finish_hook_no_secret(case, text):
    def body(hooked):
        hooked.plant_secret()
        (encrypted := hooked.project.home / "encrypted.yml").write_bytes(VAULT.encrypt(text))
        (importing := hooked.project.home / "importing.yml").write_text("- import_tasks: encrypted.yml")
        for hook in (encrypted, importing):
            result = hooked.attempt("reboot", talos_before_node_tasks=str(hook), **W1)
            assert result["outcome"] == "refused"
            assert SECRET not in hooked.run.output

    case(body)


@pytest.mark.extended
@pytest.mark.parametrize(
    "text",
    [
        "",
        "\ufeff- debug: msg=hello\r\n",
        "- import_tasks: start.yml\n",
        "- debug:\n- # debug:\n",
        "- import_tasks: \"{{ 'start.yml' if talos_run.playbook }}\"\n",
        "- talos_clusters:\n",
        "- local_action: debug\n  with_items: [1]\n  when: not talos_run.check_mode\n",
        "- meta: noop\n- block: [{debug: {msg: !unsafe '{{'}}]\n",
    ],
)
def test_a_hook_may_be_any_task_file(case, text):
    def body(hooked):
        (hook := hooked.project.home / "own.yml").write_text(text)
        assert hooked.attempt("resume", talos_start_tasks=str(hook), **W1)["outcome"] == "succeeded"

    case(body)


@pytest.mark.extended
@pytest.mark.parametrize("playbook", PLAYBOOKS)
def test_every_playbook_runs_the_finish_hook_on_an_invalid_inventory(case, playbook):
    def body(hooked):
        result = hooked.attempt(playbook, talos_version="nonsense", **W1)
        assert (result["playbook"], result["outcome"]) == (playbook, "refused")
        assert "talos_version" in result["summary"]
        assert outcomes_in(hooked.metrics) == {playbook: "refused"}

    case(body)


@pytest.mark.extended
def test_every_playbook_runs_both_hooks(case):
    def body(hooked):
        lab, cluster = hooked.lab, hooked.cluster
        assert not hooked.succeed("site")["changed"]
        assert not hooked.succeed("upgrade")["changed"]
        hooked.project.set("w1", talos_schematic=cluster.new_schematic())
        assert hooked.succeed("upgrade", **W1)["changed"]
        hooked.succeed("rollback", talos_confirm="w1", **W1)
        hooked.project.set("w1", talos_schematic=None)
        hooked.succeed("site")
        for playbook in ("reboot", "evacuate", "resume", "shutdown"):
            assert hooked.succeed(playbook, **W1)["changed"]
        lab.fault("up", "w1")
        hooked.succeed("startup", **W1)
        hooked.succeed("reinstall", talos_confirm="w1", **W1)
        hooked.succeed("defrag", talos_allow="downtime")
        hooked.succeed("rotate", talos_rotate="talos_ca", **CONFIRMED)
        lab.sleep(60)
        hooked.succeed("backup")
        metrics = read_metrics(hooked.metrics)
        assert metrics["last_backup_timestamp_seconds"] >= metrics["last_start_timestamp_seconds backup"]
        hooked.succeed("restore", talos_snapshot="latest", **CONFIRMED)
        # No node of this lab has a data disk.
        assert hooked.attempt("replace_disk", talos_confirm="w1", **W1)["outcome"] == "refused"
        hooked.succeed("remove", talos_confirm="w1", **W1)
        assert {*outcomes_in(hooked.metrics), "destroy"} == set(PLAYBOOKS)
        hooked.succeed("destroy", **CONFIRMED)

    case(body)


@pytest.mark.extended
def test_a_dead_cluster_stops_an_upgrade_but_not_the_other_clusters_backup(case):
    def body(hooked):
        add_second_cluster(hooked.project, hooked.lab)
        result = hooked.attempt("backup")
        assert [result["clusters"][name]["outcome"] for name in ("edge", "lab")] == ["refused", "succeeded"]
        assert outcomes_in(hooked.metrics, "edge") == {"backup": "refused"}
        result = hooked.attempt("upgrade", talos_wait_timeout=5)
        assert [result["clusters"][name]["outcome"] for name in ("edge", "lab")] == ["failed", "skipped"]
        assert result["summary"].startswith("upgrade: edge failed; lab was skipped. No cluster was changed. ")
        assert hooked.attempt("site", talos_wait_timeout=5)["clusters"]["lab"]["outcome"] == "skipped"
        hooked.project.set("edge-w", talos_version="nonsense")
        assert "talos_version" in hooked.attempt("backup")["summary"]

    case(body)


@pytest.mark.extended
def test_a_closed_window_leaves_work_and_the_next_playbook_of_the_process_forgets_it(case):
    def body(hooked):
        closed = {"talos_window_end": "2001-01-01T00:00Z"}
        result = hooked.attempt("reboot", **W1, **closed)
        assert (result["outcome"], result["changed"]) == ("unfinished", False)
        assert result["clusters"]["lab"]["left"] == [{"reason": "window", "work": "w1"}]
        assert hooked.run.output.count("This work is left:") == 1
        assert read_metrics(hooked.metrics)["work_left reboot"] == 1
        imports = [{"ansible.builtin.import_playbook": f"bronze.talos.{name}"} for name in ("reboot", "resume")]
        (both := hooked.project.directory / "both.yml").write_text(yaml.safe_dump(imports))
        hooked.run = hooked.project.run(both, **W1, **closed)
        assert [each["outcome"] for each in hooked.seen("finish")] == ["unfinished", "succeeded"]

    case(body)


@pytest.mark.extended
def test_a_backup_whose_upload_fails_has_failed(case):
    def body(hooked):
        hooked.hook("after_backup", {"name": "Upload", "ansible.builtin.fail": {"msg": "The bucket is full."}})
        assert "talos_after_backup_tasks has failed" in hooked.attempt("backup")["summary"]
        assert outcomes_in(hooked.metrics) == {"backup": "failed"}

    case(body)


@pytest.mark.extended
def test_check_mode_reaches_the_hooks(case):
    def body(hooked):
        result = hooked.attempt("reboot", "--check", **W1)
        assert (result["check_mode"], result["changed"], hooked.seen("start")[0]["check_mode"]) == (True, True, True)
        assert not hooked.metrics.exists()

    case(body)
