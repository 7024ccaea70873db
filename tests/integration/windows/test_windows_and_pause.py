"""Recurring windows and the pause, on one small cluster. Hooks make a node slow, or pause the cluster in mid-run."""

import json
from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption import guards
from ansible_collections.bronze.talos.plugins.module_utils._engine import concurrency
from ansible_collections.bronze.talos.plugins.module_utils._operations.kubernetes import control_plane
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import rotate
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.node import TalosWork
from lab.memory.killed import Killed
from support.hooks import around, hooks_in, watch_hooks, write_hooks
from support.interruptions.full_etcd import fill
from support.memory.forks import Checkpoint
from support.project import Run
from support.rolling import BARE, running_cluster

extended = pytest.mark.extended


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 3, "no_storage": True, "in_memory": True}
    with running_cluster(tmp_path_factory.mktemp("windows"), {**BARE, "talos_allow": "downtime"}, **options) as cluster:
        yield cluster, Checkpoint(cluster.lab)


def in_a_fork(case):
    def test(built, monkeypatch):
        cluster, checkpoint = built
        checkpoint.run(lambda: case(cluster, monkeypatch))

    return test


def nightly(cluster, duration, opens_in=0):
    """A daily window that opens in so many minutes."""
    opens = cluster.lab.clock.now() + timedelta(minutes=opens_in)
    return {"talos_windows": [{"start": f"{opens.minute} {opens.hour} * * *", "duration": duration}]}


def closed(cluster):
    return nightly(cluster, "1h", opens_in=300)


def operate(cluster, name, **variables):
    """Return the warnings."""
    warnings = []
    cluster.module(f"talos_operation name={name}", warnings=warnings, **variables)
    return warnings


def make_slow(monkeypatch, minutes):
    """`minutes` has the time that each host's work takes."""
    apply = TalosWork.apply
    monkeypatch.setattr(
        TalosWork, "apply", lambda work: clock.sleep(minutes.get(work.node.name, 0) * 60) or apply(work)
    )


def kill_after_the_drain(cluster, monkeypatch, host):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patched:
        patched.setattr(guards, "clear", die)
        with pytest.raises(Killed):
            operate(cluster, "reboot", talos_nodes=host)
    assert cluster.cordoned() == {host}


def stored(cluster, key):
    return json.loads(cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"].get(key, "null"))


def store_durations(cluster, seconds):
    """`seconds` has the durations of each kind of work."""
    now = int(cluster.lab.clock.now().timestamp())
    durations = {kind: [[now - age, each] for age, each in enumerate(seen)] for kind, seen in seconds.items()}
    patch = json.dumps({"data": {"durations": json.dumps(durations)}})
    cluster.lab.kubectl("patch", "configmap", "bronze-talos", "-n", "kube-system", "--type=merge", "-p", patch)


def pause(cluster, paused=True, **variables):
    return cluster.module("talos_pause", options={"paused": paused}, **variables)


@in_a_fork
def test_outside_the_window_nothing_begins_and_one_warning_says_when_it_opens(cluster, monkeypatch):
    variables = {**closed(cluster), "talos_version": "v1.12.7", "talos_kubernetes_version": "v1.34.4"}
    opens = cluster.lab.clock.now() + timedelta(minutes=300)

    (warning,) = operate(cluster, "upgrade", **variables)

    assert "cp1, w1, w2, w3, Kubernetes v1.34.4 are left for the next run" in warning
    assert f"opens on {opens:%a %Y-%m-%d %H:%M} UTC" in warning
    assert (cluster.new_writes(), list(cluster.lab.cluster_dir.glob("out/snapshots/*"))) == ([], [])
    warnings = []
    preview = cluster.module("talos_operation name=upgrade", check_mode=True, warnings=warnings, **variables)
    assert list(preview["steps"]) == ["cp1", "w1", "w2", "w3"]
    assert ["no node would begin now" in each for each in warnings] == [True]
    # A fleet's plans are checked long before a cluster begins, so its window may still open in time.
    assert operate(cluster, "reboot plan_only=true", talos_nodes="w1", **closed(cluster)) == []
    operate(cluster, "reboot", talos_nodes="w1", talos_allow="outside_window", **closed(cluster))
    assert cluster.restarted() == ["w1"]


@in_a_fork
def test_a_node_begins_only_if_the_window_has_time_for_it_also_in_a_later_run(cluster, monkeypatch):
    make_slow(monkeypatch, {"w1": 4, "w2": 4, "w3": 4})

    (warning,) = operate(cluster, "reboot", talos_nodes="w1,w2,w3", **nightly(cluster, "11m"))

    assert cluster.restarted() == ["w1", "w2"]
    assert "the work takes 4 min" in warning
    assert "w3 is left" in warning
    operate(cluster, "reboot", talos_nodes="w3", **nightly(cluster, "1h", opens_in=-57))
    (warning,) = operate(cluster, "reboot", talos_nodes="w3", **nightly(cluster, "3m"))
    assert "no window of cluster lab is long enough" in warning
    assert (cluster.restarted(), cluster.out_of_service()) == ([], set())
    # talos_window_end asks only when a node begins.
    end = (cluster.lab.clock.now() + timedelta(minutes=1)).isoformat()
    operate(cluster, "reboot", talos_nodes="w1,w2", talos_window_end=end, **nightly(cluster, "1h"))
    assert cluster.restarted() == ["w1"]


@extended
@in_a_fork
def test_a_quick_worker_does_not_overtake_a_control_plane_that_had_no_time(cluster, monkeypatch):
    store_durations(cluster, {"reboot/controlplane": [3000], "reboot/worker": [60]})

    run = cluster.project.run("reboot", talos_nodes="cp1,w1", **nightly(cluster, "1h", opens_in=-30))

    run.says("cp1 is left for the next run", "w1 is left for the next run")
    assert (cluster.restarted(), run.output.count("[WARNING]: talos_windows")) == ([], 1)


@extended
@in_a_fork
def test_a_run_outside_the_window_replaces_the_durations_that_fit_no_window(cluster, monkeypatch):
    store_durations(cluster, {"reboot/worker": [5000, 5000, 2000], "reboot/controlplane": [5000]})
    (warning,) = operate(cluster, "reboot", talos_nodes="w1", **nightly(cluster, "1h"))
    assert "no window of cluster lab is long enough" in warning

    operate(cluster, "reboot", talos_nodes="w1", talos_allow="outside_window", **nightly(cluster, "1h"))
    operate(cluster, "reboot", talos_nodes="w2", **nightly(cluster, "1h"))

    assert cluster.restarted() == ["w1", "w2"]
    longest = {kind: max(seconds for _, seconds in seen) for kind, seen in stored(cluster, "durations").items()}
    assert longest == {"reboot/worker": 2000, "reboot/controlplane": 5000}


@extended
@in_a_fork
def test_the_first_kubelet_that_needs_a_drain_is_judged_by_other_drains(cluster, monkeypatch):
    store_durations(cluster, {"upgrade/worker": [1500]})
    late = nightly(cluster, "1h", opens_in=-45)
    (warning,) = operate(cluster, "upgrade", talos_kubernetes_version="v1.35.2", **late)
    assert "the work takes 25 min" in warning
    assert {row["kubernetes"] for row in cluster.rows().values()} == {"v1.34.3"}


@extended
@in_a_fork
def test_an_interrupted_node_is_returned_to_service_and_leaves_no_duration(cluster, monkeypatch):
    kill_after_the_drain(cluster, monkeypatch, "w1")
    cluster.lab.sleep(310)
    operate(cluster, "reboot", talos_nodes="w1", **closed(cluster))
    assert (cluster.restarted(), cluster.cordoned(), cluster.out_of_service()) == ([], set(), set())

    kill_after_the_drain(cluster, monkeypatch, "w1")
    cluster.lab.sleep(310)
    operate(cluster, "reboot", talos_nodes="w1", **nightly(cluster, "1h"))
    assert (cluster.restarted(), stored(cluster, "durations") or {}) == (["w1"], {})


@in_a_fork
def test_a_pause_stops_the_run_that_holds_the_lease_after_its_node(cluster, monkeypatch):
    answers = []

    def press(moment, host):
        if (moment, host) == ("before", "w1"):
            answers.append(pause(cluster)["clusters"]["lab"]["finishing"])

    run = watch_hooks(cluster, press, "reboot", talos_nodes="w1,w2,w3", **write_hooks(cluster.project))

    run.says("cluster lab: it is paused by", "w2 is left for the next run", "w3 is left for the next run")
    assert (answers, hooks_in(run), cluster.restarted()) == ([["w1"]], around("w1"), ["w1"])
    assert (cluster.cordoned(), cluster.out_of_service(), cluster.is_locked()) == (set(), set(), False)


@extended
@in_a_fork
def test_a_pause_lasts_until_it_is_lifted(cluster, monkeypatch):
    assert pause(cluster, check_mode=True)["changed"]
    assert stored(cluster, "paused") is None
    cluster.project.run("pause").says("The cluster is paused by", "No run is in progress")
    first = stored(cluster, "paused")
    cluster.lab.sleep(5)
    assert not pause(cluster)["changed"]

    (warning,) = operate(cluster, "reboot", talos_nodes="w1")
    assert "talos_paused=false" in warning
    assert cluster.restarted() == []
    operate(cluster, "reboot", talos_nodes="w1", talos_allow="while_paused")
    assert (cluster.restarted(), cluster.module("talos_info")["clusters"]["lab"]["pause"]) == (["w1"], first)

    cluster.project.run("pause", talos_paused="false").says("That pause is lifted")
    assert (operate(cluster, "reboot", talos_nodes="w2"), cluster.restarted()) == ([], ["w2"])


@in_a_fork
def test_a_pause_that_comes_as_a_node_is_claimed_stops_that_node(cluster, monkeypatch):
    claim = concurrency.claim

    def claim_too_late(session, *arguments):
        session.records.set(paused="typed by hand")
        return claim(session, *arguments)

    monkeypatch.setattr(concurrency, "claim", claim_too_late)
    operate(cluster, "reboot", talos_nodes="w1")
    assert (cluster.restarted(), cluster.out_of_service()) == ([], set())


@extended
@in_a_fork
def test_on_a_paused_cluster_no_config_changes_and_no_hardware_work_begins(cluster, monkeypatch):
    pause(cluster)
    patches = {"talos_patches": [{"machine": {"sysctls": {"vm.swappiness": "7"}}}]}
    assert cluster.module("talos_patch", "w1", **patches)["action"] == "skip"
    assert cluster.module("talos_patch_together", limit=["w2", "w3"], **patches)["hosts"] == []
    for name in ("evacuate", "remove"):
        with pytest.raises(Refusal, match=r"it is paused by .* no node is taken out of service"):
            operate(cluster, name, talos_nodes="w1", talos_confirm="w1")
    with pytest.raises(Refusal, match=r"it is paused by .* a rotation should not be left half done"):
        operate(cluster, "rotate", talos_rotate="talos_ca", talos_confirm="lab")
    assert (cluster.new_writes(), cluster.cordoned()) == ([], set())


@in_a_fork
def test_neither_holds_back_the_defrag_of_a_full_etcd_which_could_not_lift_the_pause(cluster, monkeypatch):
    pause(cluster)
    fill(cluster, 0.3)
    with pytest.raises(Refusal, match="neither stored nor lifted"):
        pause(cluster, False)
    assert cluster.module("talos_operation name=defrag", **closed(cluster))["disarmed"] == ["lab"]
    assert pause(cluster, False)["changed"]


def pause_after(cluster, task, playbook, **variables):
    """Run a playbook, and pause the cluster as its first node begins this task."""
    with cluster.started(playbook, **variables) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if task in line:
                pause(cluster)
    run = Run(process.wait(), "".join(lines))
    assert run.code == 0, run.output
    return run


@extended
@in_a_fork
def test_a_pause_stops_site_between_nodes_and_before_its_later_stages(cluster, monkeypatch):
    patches = [{"machine": {"sysctls": {"vm.swappiness": "7"}}}]
    cluster.project.set(talos_patches=patches)

    run = pause_after(cluster, "changed: [cp1]", "site")

    run.says("it is paused by", "all that follows the machine configs")
    assert {call["host"] for call in cluster.new_writes()} == {"cp1"}
    assert "ok: [" not in run.output.partition("Ask whether the cluster is paused")[2].split("TASK")[1]
    cluster.project.run("site", talos_allow="while_paused")
    assert {call["host"] for call in cluster.new_writes()} == {"w1", "w2", "w3"}


@extended
@in_a_fork
def test_a_pause_stops_evacuate_and_remove_between_nodes(cluster, monkeypatch):
    pause_after(cluster, "Drain the node", "evacuate", talos_nodes="w1,w2").says("w2 is left for the next run")
    assert cluster.cordoned() == {"w1"}
    pause(cluster, False)
    pause_after(cluster, "Drain the node", "remove", talos_nodes="w1,w2", talos_confirm="w1,w2")
    assert ({call["host"] for call in cluster.new_writes()}, cluster.cordoned()) == ({"w1"}, set())


@extended
@in_a_fork
def test_a_routine_defrag_waits_for_the_window(cluster, monkeypatch):
    cluster.lab.kube("etcd-size", str(2**30), str(2**27))
    assert cluster.module("talos_operation name=defrag", **closed(cluster))["snapshots"] == []
    assert cluster.module("talos_operation name=defrag", **nightly(cluster, "1h"))["defragmented"] == ["cp1"]


@extended
@in_a_fork
def test_a_wiped_node_is_reinstalled_at_once_and_a_running_one_waits(cluster, monkeypatch):
    cluster.lab.fault("wipe", "w1")
    cluster.lab.sleep(120)
    (warning,) = operate(cluster, "reinstall", talos_nodes="w1,w2", talos_confirm="w1,w2", **closed(cluster))
    assert "w2 is left" in warning
    assert {call["host"] for call in cluster.new_writes()} == {"w1"}


@extended
@in_a_fork
def test_a_rotation_begins_only_in_a_window_and_is_finished_outside_it(cluster, monkeypatch):
    request = {"talos_rotate": "tokens", "talos_confirm": "lab"}
    with pytest.raises(Refusal, match="outside its windows, and a rotation should not be left half done"):
        operate(cluster, "rotate", **request, **closed(cluster))

    def press(moment, host):
        if (moment, host) == ("after", "cp1"):
            assert pause(cluster)["changed"]

    run = watch_hooks(cluster, press, "rotate", **request, **write_hooks(cluster.project))
    run.says("it is paused by", "the old secrets may still be accepted")
    assert (cluster.restarted(), cluster.cordoned()) == (["cp1"], set())
    pause(cluster, False)
    assert cluster.module("talos_operation name=rotate", **request, **closed(cluster))["finished"]


@extended
@in_a_fork
def test_a_rotation_is_refused_if_the_window_has_no_time_for_all_its_reboots(cluster, monkeypatch):
    store_durations(cluster, {"reboot/worker": [1200, 1200]})
    with pytest.raises(Refusal, match="the work takes 1 h 20 min, and a rotation should not be left half done"):
        operate(cluster, "rotate", talos_rotate="tokens", talos_confirm="lab", **nightly(cluster, "1h"))
    assert cluster.new_writes() == []


@extended
@in_a_fork
def test_a_pause_before_the_first_reboot_of_a_rotation_stages_nothing_and_names_the_outage(cluster, monkeypatch):
    request, switch = {"talos_rotate": "kubernetes_ca,tokens", "talos_confirm": "lab"}, rotate._switch
    monkeypatch.setattr(rotate, "_switch", lambda rotation: switch(rotation) or pause(cluster))

    paused, unfinished = operate(cluster, "rotate", **request)

    assert "it is paused by" in paused
    assert "may be without the Kubernetes API" in unfinished
    assert {call["detail"].get("mode") for call in cluster.new_writes()} == {"no-reboot"}
    pause(cluster, False)
    assert (operate(cluster, "rotate", **request), cluster.restarted()) == ([], ["cp1", "w1", "w2", "w3"])


@extended
@in_a_fork
def test_a_restore_keeps_the_pause_as_it_was_just_before(cluster, monkeypatch):
    for is_paused in (False, True):
        pause(cluster, not is_paused)
        snapshot = cluster.module("talos_backup")["path"]
        cluster.lab.sleep(5)
        pause(cluster, is_paused)
        request = {"talos_snapshot": snapshot, "talos_confirm": "lab", **closed(cluster)}
        left = cluster.module("talos_operation name=restore", **request)["next_steps"]
        assert (bool(stored(cluster, "paused")), "paused by" in left[0]) == (is_paused, is_paused)


@extended
def test_a_pause_between_two_api_servers_leaves_a_supported_skew_that_the_next_run_ends(tmp_path, monkeypatch):
    move, target = control_plane._move, {"talos_kubernetes_version": "v1.35.2"}

    def move_and_pause(session, *arguments):
        move(session, *arguments)
        session.records.set(paused="typed by hand")

    def minors(component):
        pods = cluster.lab.get("pods", namespace="kube-system")
        images = (pod["spec"]["containers"][0]["image"] for pod in pods if component in pod["metadata"]["name"])
        return sorted(image.rpartition(":")[2][:5] for image in images)

    with running_cluster(tmp_path, BARE, controlplanes=3, workers=0, no_storage=True, in_memory=True) as cluster:
        with monkeypatch.context() as patched:
            patched.setattr(control_plane, "_move", move_and_pause)
            operate(cluster, "upgrade", **target)
        assert minors("kube-apiserver") == ["v1.34", "v1.34", "v1.35"]
        assert minors("kube-scheduler") == minors("kube-controller-manager") == ["v1.34"] * 3
        assert {row["kubernetes"] for row in cluster.rows().values()} == {"v1.34.3"}
        pause(cluster, False)
        operate(cluster, "upgrade", **target)
        assert {row["kubernetes"] for row in cluster.rows().values()} == {"v1.35.2"}
        assert (sorted(stored(cluster, "durations")), cluster.lab.audit()) == (
            ["control-plane", "kubelet/controlplane"],
            [],
        )
