"""The module talos_run: which clusters and hooks a playbook has, and how it has ended. It asks no node."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.left_over import leave_for_later, left_over
from ansible_collections.bronze.talos.plugins.module_utils._cluster.route_pins import ROUTE_PINS
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import HAS_ROTATED
from ansible_collections.bronze.talos.plugins.module_utils._cluster.task_log import TaskLog
from ansible_collections.bronze.talos.plugins.module_utils._engine.concurrency import FAILED
from ansible_collections.bronze.talos.plugins.module_utils._jobs.run.failure import WITHHELD_MESSAGE, WITHHELD_TASK
from ansible_collections.bronze.talos.plugins.modules import talos_run
from support.in_process import open_context
from support.metrics import outcomes_in, read_metrics
from support.offline import VARIABLES

NAMES = ("dev", "staging", "prod")
REFUSAL = {"task": "Validate the inventory", "msg": "No.", "hosts": ["dev-cp"], "problems": [{"cause": "no"}]}


class Playbook:
    """One run on three clusters, each with a control plane and a worker."""

    def __init__(self, folder, name="upgrade", **keywords):
        def hosts(role, subnet):
            return {
                f"{cluster}-{role}": {
                    "talos_cluster_name": cluster,
                    "talos_endpoint": f"https://192.0.2.{number}:6443",
                    "ansible_host": f"{subnet}.{number}",
                }
                for number, cluster in enumerate(NAMES, 1)
            }

        groups = {
            "talos_controlplane": {"hosts": hosts("cp", "192.0.2")},
            "talos_worker": {"hosts": hosts("w", "198.51.100")},
        }
        (folder / "inventory.yml").write_text(
            yaml.safe_dump({"all": {"vars": VARIABLES, "children": groups}}, sort_keys=False)
        )
        for cluster in NAMES:
            (folder / "clusters" / cluster).mkdir(parents=True, exist_ok=True)
        self.name, self.context = name, open_context(folder, **keywords)
        self.log = TaskLog(self.context.controller.scratch)

    def start(self):
        return talos_run.run({"phase": "start", "playbook": self.name}, self.context)

    def finish(self, failure=None, completed=None, current=None):
        params = {"failure": failure, "completed": completed, "current": current}
        return talos_run.run({"phase": "finish", "playbook": self.name, **params}, self.context)

    def session(self, cluster):
        return next(each for each in self.context.sessions if each.cluster.name == cluster)


def started(folder, *arguments, **keywords):
    playbook = Playbook(folder, *arguments, **keywords)
    playbook.start()
    return playbook


def outcomes(result):
    return [result["outcome"], *(cluster["outcome"] for cluster in result["clusters"].values())]


@pytest.mark.parametrize(
    ("keywords", "delegates", "clusters"),
    [
        ({}, "dev-cp staging-cp prod-cp", "dev staging prod"),
        ({"talos_clusters": "prod,dev"}, "prod-cp dev-cp", "prod dev"),
        ({"limit": ["prod-w", "dev-cp", "dev-w"]}, "dev-cp prod-w", "dev prod"),
        ({"talos_nodes": "prod-w"}, "prod-w", "prod"),
        ({"talos_nodes": "talos_worker", "talos_clusters": "dev"}, "dev-w", "dev"),
        ({"talos_nodes": "not-in-the-inventory"}, "dev-cp staging-cp prod-cp", "dev staging prod"),
        ({"talos_version": "nonsense", "talos_nodes": {"a": 1}}, "dev-cp staging-cp prod-cp", "dev staging prod"),
        ({"talos_clusters": "prdo"}, "dev-cp", ""),
    ],
)
def test_each_selected_cluster_has_a_delegate(tmp_path, keywords, delegates, clusters):
    result = Playbook(tmp_path, **keywords).start()
    assert (result["delegates"], result["run"]["clusters"]) == (delegates.split(), clusters.split())


def test_it_loads_no_cluster_and_reads_no_worker(tmp_path):
    playbook, read = Playbook(tmp_path), set()
    variables = playbook.context.controller.variables
    playbook.context.read_hosts = None
    playbook.context.controller.variables = lambda host: read.add(host) or variables(host)
    playbook.start()
    assert playbook.finish()["result"]["outcome"] == "succeeded"
    assert read == {"dev-cp", "staging-cp", "prod-cp"}


def test_a_hook_that_clusters_share_runs_once(tmp_path):
    for name in ("shared.yml", "own.yml"):
        (tmp_path / name).touch()
    playbook = Playbook(tmp_path, talos_finish_tasks=str(tmp_path / "shared.yml"))
    playbook.context.controller.variables("prod-cp")["talos_finish_tasks"] = str(tmp_path / "own.yml")
    assert playbook.start()["hooks"] == {}
    assert playbook.finish()["hooks"] == {"dev-cp": str(tmp_path / "shared.yml"), "prod-cp": str(tmp_path / "own.yml")}


@pytest.mark.parametrize(
    ("value", "cause"), [("missing.yml", "there is no file /"), (["a.yml"], "a path"), ("https://a/b", "it is a URL")]
)
def test_a_wrong_start_hook_is_refused_and_the_finish_hook_still_runs(tmp_path, value, cause):
    (hook := tmp_path / "finish.yml").touch()
    playbook = Playbook(tmp_path, talos_start_tasks=value, talos_finish_tasks=str(hook))
    with pytest.raises(Refusal, match=f"talos_start_tasks: .*{cause}") as refused:
        playbook.start()
    assert len(refused.value.result["delegates"]) == 3
    assert playbook.finish(REFUSAL)["hooks"] == {"dev-cp": str(hook)}


def test_a_later_playbook_forgets_what_was_for_the_earlier_one(tmp_path):
    playbook = started(tmp_path)
    session = playbook.session("prod")
    for name in (FAILED, ROUTE_PINS, HAS_ROTATED):
        session.run_file(name).touch()
    leave_for_later(session, "window", "prod-w")
    playbook.log.add("changed", "prod")
    playbook.start()
    assert not left_over(session)
    assert [name for name in (FAILED, ROUTE_PINS, HAS_ROTATED) if session.run_file(name).exists()] == [HAS_ROTATED]
    assert not playbook.finish()["result"]["changed"]


def test_work_that_is_left_is_printed_once_with_its_remedy(tmp_path):
    playbook = started(tmp_path, talos_metrics_file=str(file := tmp_path / "talos.prom"))
    playbook.log.add("changed", "dev")
    for work in ("staging-cp", "staging-w", "staging-w"):
        leave_for_later(playbook.session("staging"), "pause", work)
    leave_for_later(playbook.session("prod"), "fleet", "all of its work")
    result = playbook.finish()["result"]
    assert outcomes(result) == ["unfinished", "succeeded", "unfinished", "unfinished"]
    assert result["clusters"]["prod"]["left"] == [{"reason": "fleet", "work": "all of its work"}]
    assert result["summary"] == (
        "upgrade: dev succeeded with changes; staging is unfinished, because it is paused; "
        "prod is unfinished, because it waits for an earlier cluster."
    )
    (text,) = playbook.context.controller.said
    assert "- staging: staging-cp, staging-w, because it is paused. Lift the pause with" in text
    assert "pause -e talos_paused=false -e talos_clusters=staging`" in text
    assert read_metrics(file, "staging").items() >= {"work_left upgrade": 1, "paused": 1}.items()

    playbook.start()
    playbook.finish(REFUSAL)
    assert read_metrics(file, "staging")["work_left upgrade"] == 1
    assert "last_success_timestamp_seconds upgrade" not in read_metrics(file, "staging")
    playbook.start()
    playbook.finish()
    assert read_metrics(file, "staging")["work_left upgrade"] == 0


def test_the_remedy_for_a_reboot_names_only_the_nodes_that_are_left(tmp_path):
    playbook = started(tmp_path, "reboot", talos_nodes="dev-cp,dev-w")
    leave_for_later(playbook.session("dev"), "window", "dev-w")
    playbook.finish()
    assert playbook.context.controller.said[0].endswith(
        "dev: dev-w, because its maintenance window is closed or closes too soon. "
        "In the next window, run `ansible-playbook bronze.talos.reboot -e talos_nodes=dev-w`."
    )


@pytest.mark.parametrize(
    ("event", "where", "expected"),
    [
        (None, {}, "refused refused refused refused"),
        (None, {"completed": ["dev-w"], "current": "staging-w"}, "refused succeeded refused skipped"),
        ("would-change", {"completed": [], "current": "staging-w"}, "refused skipped refused skipped"),
        ("changed", {"completed": ["dev-cp"], "current": "staging-cp"}, "failed succeeded failed skipped"),
        ("wrote", {"completed": ["dev-cp", "prod-cp"]}, "failed succeeded failed succeeded"),
    ],
)
def test_only_a_cluster_that_is_untouched_counts_as_refused(tmp_path, event, where, expected):
    playbook = started(tmp_path, talos_metrics_file=str(file := tmp_path / "talos.prom"))
    playbook.log.add_failure(REFUSAL["msg"])
    if event:
        playbook.log.add(event, "staging")
    result = playbook.finish(REFUSAL, **where)["result"]
    assert outcomes(result) == expected.split()
    assert result["changed"] == (result["outcome"] == "failed")
    assert result["failure"] == REFUSAL
    assert [outcomes_in(file, name)["upgrade"] for name in NAMES] == expected.split()[1:]


def test_a_failed_check_of_the_fleet_is_the_failure_of_its_own_cluster(tmp_path):
    playbook = started(tmp_path)
    playbook.log.add_failure(REFUSAL["msg"])
    of_inventory = {**REFUSAL, "problems": [{"hosts": ["prod-w"]}]}
    assert outcomes(playbook.finish(of_inventory)["result"]) == ["refused", "skipped", "skipped", "refused"]
    side_by_side = {**of_inventory, "hosts": [f"{name}-cp" for name in NAMES]}
    assert set(outcomes(playbook.finish(side_by_side)["result"])) == {"refused"}
    with pytest.raises(Refusal), playbook.session("staging").noting_failed_check():
        raise Refusal
    leave_for_later(playbook.session("dev"), "window", "dev-w")
    assert outcomes(playbook.finish(REFUSAL)["result"]) == ["refused", "skipped", "refused", "skipped"]


def test_text_of_unknown_origin_is_withheld(tmp_path):
    failure = {"task": "Post hunter2", "msg": "hunter2", "hosts": ["hunter2"], "problems": [{"cause": "hunter2"}]}
    result = started(tmp_path).finish(failure)["result"]
    assert result["failure"] == {"task": WITHHELD_TASK, "msg": WITHHELD_MESSAGE, "hosts": [], "problems": []}
    assert "hunter2" not in str(result)


def test_a_summary_is_one_short_line(tmp_path):
    playbook, message = started(tmp_path, talos_clusters="dev"), "2 problems:\n- " + "word " * 500
    playbook.log.add_failure(message)
    summary = playbook.finish({**REFUSAL, "msg": message})["result"]["summary"]
    assert summary.startswith("upgrade: dev was refused. 2 problems: - word")
    assert len(summary) < 300


def test_check_mode_says_so_and_writes_no_metrics(tmp_path):
    playbook = started(tmp_path, check_mode=True, talos_clusters="dev", talos_metrics_file=str(tmp_path / "a.prom"))
    playbook.log.add("would-change", "dev")
    result = playbook.finish()["result"]
    assert (result["check_mode"], result["changed"]) == (True, True)
    assert result["summary"] == "upgrade --check: dev succeeded with changes to make."
    assert not (tmp_path / "a.prom").exists()


def test_destroy_removes_only_its_own_clusters_metrics(tmp_path):
    file = tmp_path / "talos.prom"
    started(tmp_path, talos_metrics_file=str(file)).finish()
    started(tmp_path, "destroy", talos_clusters="dev", talos_metrics_file=str(file)).finish()
    assert [outcomes_in(file, name) for name in ("dev", "prod")] == [{"destroy": "succeeded"}, {"upgrade": "succeeded"}]
