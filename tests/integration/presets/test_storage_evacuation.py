"""Taking nodes out of service on three storage nodes. Each test leaves all of them in service."""

import json
from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.drain import read_budgets
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn import evacuate
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.gates import forget_node, problems_now
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.verdicts import stop_problems
from ansible_collections.bronze.talos.plugins.modules import longhorn_evacuate
from support.in_process import open_context, run_module
from support.lab import Lab, wait_until
from support.storage_site import CONTAINERS, LONGHORN, Site

pytestmark = pytest.mark.also_real


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("evacuation"), controlplanes=1, workers=3) as lab:
        site = Site(lab)
        site.project.set(talos_gitops="none")
        site.project.run("site")
        yield site


@pytest.fixture
def site(running):
    yield running
    running.clear()


def test_without_longhorn_there_is_nothing_to_evacuate(running):
    assert running.evacuate("w1") == {"changed": False, "installed": False, "moved": []}
    assert running.entry("w1")["state"] == "in-service"
    running.lab.kube("longhorn-install")


def test_three_replicas_on_three_nodes_allow_a_reboot_but_no_removal(site):
    site.lab.volume("db", "w1", "w2", "w3")
    with pytest.raises(Refusal, match=r"volume db .*node anti-affinity"):
        site.evacuate("w1", {"purpose": "removal"})
    assert site.is_untouched("w1")

    assert site.project.run("evacuate", talos_nodes="w1").changed == {"w1"}
    assert (site.entry("w1")["state"], site.entry("w1")["reason"]) == ("out-of-service", "evacuate")
    assert site.is_cordoned("w1")
    assert site.holders("db") == ["w1", "w2", "w3"]
    assert site.status("db")["currentNodeID"] != "w1"
    assert not site.evacuate("w1")["changed"]
    assert not site.drain("w1")["changed"]
    for take_out in (site.evacuate, site.drain):
        with pytest.raises(Refusal, match=r"volume db .*w1, which is out of service"):
            take_out("w2")

    site.lab.fault("down", "w1")
    site.lab.fault("up", "w1")
    site.project.run("resume", talos_nodes="w1")
    assert site.status("db")["robustness"] == "healthy"
    assert site.is_untouched("w1")
    assert site.lab.get("lease", "bronze-talos", "kube-system") is None
    assert site.lab.audit() == []


def test_the_next_node_waits_while_a_volume_is_degraded(site):
    site.lab.volume("slow", "w2", "w1", "w3")
    site.drain("w1")
    site.lab.fault("slow-rebuild", "w1")
    site.drain("w1", {"state": "uncordoned"})
    wait_until(
        lambda: site.lab.get("engines.longhorn.io", "slow-e-0", LONGHORN)["status"]["rebuildStatus"], "a rebuild"
    )
    with pytest.raises(DeadlineExpired, match=r"volume slow .*its replica on w1 is not healthy"):
        site.evacuate("w2", talos_wait_timeout=2)
    with pytest.raises(DeadlineExpired, match=r"volume slow .*2 of 3 healthy replicas"):
        site.evacuate("w1", {"state": "restored"}, talos_wait_timeout=2)
    assert site.is_untouched("w2")

    site.lab.fault("clear", "w1")
    assert site.evacuate("w2")["changed"]
    site.resume("w2")


def test_an_unreadable_longhorn_api_blocks(running):
    running.lab.kube("longhorn-api", "down")
    try:
        with pytest.raises(DeadlineExpired, match=r"503.*left as it is"):
            running.evacuate("w2", talos_wait_timeout=1)
    finally:
        running.lab.kube("longhorn-api", "up")
    assert running.is_untouched("w2")


def test_only_one_of_two_forks_passes_the_gate(site):
    site.lab.volume("shared", "w1", "w2")
    first = open_context(site.lab.directory, "w1")
    options = {"state": "evacuated", "purpose": "reboot", "reason": "test"}
    forks = [first, replace(first, host="w2", _opened=[])]

    def task(fork):
        try:
            longhorn_evacuate.run(options, fork)
        finally:
            fork.close()

    with site.lab.executor() as pool:
        attempts = [pool.submit(task, fork) for fork in forks]
    refused = [str(attempt.exception()) for attempt in attempts if attempt.exception()]
    assert len(refused) == 1
    assert "which is out of service" in refused[0]
    assert sorted(site.entry(host)["state"] for host in ("w1", "w2")) == ["in-service", "out-of-service"]
    site.resume("w1")
    site.resume("w2")


def test_a_second_job_is_refused_and_names_the_first(running):
    first = open_context(running.lab.directory, "w1")
    first.session.before_write()
    try:
        for take_out in (running.evacuate, running.drain):
            with pytest.raises(Refusal, match=f"another run is at work on this cluster: {first.controller.run_id}"):
                take_out("w2")
    finally:
        first.close()
    assert running.is_untouched("w2")


def test_a_reboot_moves_last_replicas_and_no_others(site):
    site.lab.kube("longhorn-volume", "archive", "w1", "detached")
    site.lab.volume("pair", "w1", "w2")
    with pytest.raises(Refusal, match=r"volume archive .*last healthy replica"):
        site.drain("w1")
    assert site.project.run("evacuate", "--check", talos_nodes="w1").changed == {"w1"}
    assert site.holders("archive") == ["w1"]
    assert site.is_untouched("w1")

    assert site.evacuate("w1")["moved"] == ["archive"]
    wait_until(lambda: "w1" not in site.holders("archive"), "the old replica to go")
    assert site.holders("pair") == ["w1", "w2"]
    assert site.drain_policy() == "block-if-contains-last-replica"
    assert not site.is_cordoned("w1")

    assert site.evacuate("w1", {"mode": "always"})["moved"] == ["pair"]
    assert site.holders("pair") == ["w2", "w3"]
    site.resume("w1")
    assert site.is_untouched("w1")


@pytest.mark.parametrize("mode", ["auto", "always"])
def test_a_move_without_progress_gives_the_node_its_settings_back(site, mode):
    site.lab.volume(f"stuck-{mode}", "w1")
    for host in ("w2", "w3"):
        site.lab.fault("slow-rebuild", host)
    with pytest.raises(DeadlineExpired, match=rf"volume stuck-{mode} .*was not drained"):
        site.evacuate("w1", {"mode": mode, "timeout": 2})
    for host in ("w2", "w3"):
        site.lab.fault("clear", host)
    assert site.is_untouched("w1")
    assert site.drain_policy() == "block-if-contains-last-replica"


@pytest.mark.parametrize("by", ["resuming", "any run"])
def test_the_drain_policy_that_a_killed_run_had_borrowed_is_drift_and_is_given_back(site, monkeypatch, by):
    def killed(*_):
        raise KeyboardInterrupt

    site.lab.kube("longhorn-volume", f"orphan-{by[0]}", "w1", "detached")
    monkeypatch.setattr(evacuate, "_await_move", killed)
    with pytest.raises(KeyboardInterrupt):
        site.evacuate("w1")
    assert site.drain_policy() == "block-for-eviction-if-contains-last-replica"
    assert "a run has borrowed its setting node-drain-policy" in str(run_module(site.lab.directory, "talos_plan"))
    if by == "any run":
        site.project.run("resume", talos_nodes="w2")
        assert site.drain_policy() == "block-if-contains-last-replica"
    site.resume("w1")
    assert site.drain_policy() == "block-if-contains-last-replica"
    assert site.is_untouched("w1")


def test_a_strict_local_volume_needs_downtime_and_detaches_first(site):
    site.lab.kube("longhorn-volume", "local", "w1", "strict-local")
    with pytest.raises(Refusal, match=r"volume local .*strict-local.*downtime"):
        site.evacuate("w1")
    with pytest.raises(Refusal, match=r"volume local .*strict-local"):
        site.evacuate("w1", {"purpose": "removal"}, talos_allow="downtime")

    context = open_context(site.lab.directory, "w1", talos_allow="downtime")
    site.evacuate("w1", talos_allow="downtime")
    assert "still attached" in str(problems_now(context.session, {context.node: "w1"}, stop_problems)[0])
    site.drain("w1", talos_allow="downtime")
    assert site.status("local")["state"] == "detached"
    assert problems_now(context.session, {context.node: "w1"}, stop_problems) == []
    site.resume("w1")


def test_what_an_admin_turned_off_stays_off(site):
    def allow_scheduling(value):
        patch = json.dumps({"spec": {"allowScheduling": value}})
        site.lab.kubectl("patch", "nodes.longhorn.io", "w1", "-n", LONGHORN, "--type=merge", "--patch", patch)

    site.lab.volume("kept", "w2", "w1")
    allow_scheduling(False)
    site.lab.kubectl("cordon", "w1")
    site.evacuate("w1")
    site.drain("w1")
    site.resume("w1")
    assert site.flags("w1") == {"allowScheduling": False, "evictionRequested": False}
    assert site.is_cordoned("w1")
    assert site.entry("w1")["state"] == "in-service"
    allow_scheduling(True)
    site.lab.kubectl("uncordon", "w1")


def test_a_budget_that_never_yields_is_named_and_the_node_is_put_back(site):
    site.deploy("lonely", "w2")
    site.protect("guard", {"app": "lonely"})
    assert [
        (each.name, each.allowed, each.shares) for each in read_budgets(open_context(site.lab.directory).session)
    ] == [("budget default/guard", 0, {"w2": 1})]
    (blocker,) = site.drain("w2", check_mode=True)["blockers"]
    assert "pod default/lonely-" in blocker
    assert "budget default/guard" in blocker

    run = site.project.fail("evacuate", talos_nodes="w2", talos_drain_timeout=2)
    run.says("pod default/lonely-", "budget default/guard", "cordon is undone")
    assert site.is_untouched("w2")
    assert site.lab.get("lease", "bronze-talos", "kube-system") is None

    site.protect("second", {"app": "lonely"})
    with pytest.raises(Refusal, match=r"pod default/lonely-.*default/guard and default/second"):
        site.drain("w2")
    assert site.is_untouched("w2")


def test_a_drain_evicts_the_rest_while_it_retries_a_budget(site):
    site.deploy("held", "w2")
    site.deploy("other", "w2")
    site.deploy("tolerant", "w2", tolerations=[{"operator": "Exists"}])
    site.protect("for-now", {"app": "held"})
    with site.lab.executor() as pool:
        draining = pool.submit(site.drain, "w2")
        wait_until(lambda: not site.lab.get("deployment", "other", "default")["status"].get("readyReplicas"), "other")
        assert not draining.done()
        site.lab.kubectl("delete", "pdb", "for-now")
    evicted = {name.split("-")[0] for name in draining.result()["evicted"]}
    assert evicted >= {"default/held", "default/other", "longhorn"}
    assert not site.drain("w2")["changed"]
    site.resume("w2")


def test_a_pod_without_a_controller_is_evicted_only_by_consent(site):
    site.apply("v1", "Pod", "bare", {"nodeName": "w3", "containers": CONTAINERS})
    with pytest.raises(Refusal, match=r"pod default/bare: it has no controller.*ownerless_pods"):
        site.drain("w3")
    assert site.is_untouched("w3")
    assert "default/bare" in site.drain("w3", talos_allow="ownerless_pods")["evicted"]
    site.resume("w3")


def test_a_volume_that_is_attached_by_hand_is_refused_before_the_cordon(site):
    site.lab.kube("longhorn-volume", "manual", "w2", "w1", "by-hand")
    for take_out in (site.evacuate, site.drain):
        with pytest.raises(Refusal, match=r"volume manual .*attached to the node by hand"):
            take_out("w2")
    assert site.is_untouched("w2")


def test_a_backup_is_waited_for_before_the_cordon(site):
    site.lab.kube("longhorn-volume", "saved", "w2", "w1", "backup")
    with pytest.raises(DeadlineExpired, match=r"volume saved .*a backup keeps it attached"):
        site.drain("w2", talos_wait_timeout=1)
    assert site.is_untouched("w2")
    site.lab.kubectl("delete", "volumeattachments.longhorn.io", "saved", f"--namespace={LONGHORN}")
    site.drain("w2")
    site.resume("w2")


def test_a_standby_volume_is_refused_by_name_and_stays_attached_by_consent(site):
    site.lab.kube("longhorn-volume", "spare", "w2", "w1", "standby")
    with pytest.raises(Refusal, match=r"volume spare .*standby volume.*downtime"):
        site.evacuate("w2")
    assert site.is_untouched("w2")
    for take_out in (site.evacuate, site.drain):
        take_out("w2", talos_allow="downtime")
    context = open_context(site.lab.directory, "w2", talos_allow="downtime")
    assert problems_now(context.session, {context.node: "w2"}, stop_problems) == []
    site.lab.fault("down", "w2")
    wait_until(lambda: site.status("spare")["currentNodeID"] == "w1", "another node to take it")
    site.lab.fault("up", "w2")
    site.resume("w2")
    assert site.lab.audit() == []


def test_a_sharded_volume_keeps_every_storage_node_in_service(site):
    site.lab.kube("longhorn-volume", "coded", "w1", "w2", "w3", "sharded")
    site.project.fail("evacuate", talos_nodes="w1").says("volume coded", "it is sharded")
    assert site.is_untouched("w1")


def test_a_disk_that_was_dead_before_is_not_waited_for_and_one_that_died_meanwhile_needs_consent(site):
    site.lab.volume("worn", "w2", "w1")
    site.break_disk("w1")
    warnings = []
    site.evacuate("w1", warnings=warnings)
    assert "disk /var/mnt/longhorn: it is not Ready" in " ".join(warnings)
    site.evacuate("w1", {"state": "restored"}, talos_wait_timeout=5)
    site.lab.fault("clear", "w1")
    wait_until(lambda: site.status("worn")["robustness"] == "healthy", "the rebuild")

    site.evacuate("w1")
    site.break_disk("w1")
    with pytest.raises(DeadlineExpired, match=r"is not Ready.*add -e talos_allow=dead_disks"):
        site.evacuate("w1", {"state": "restored"}, talos_wait_timeout=1)
    site.evacuate("w1", {"state": "restored"}, talos_allow="dead_disks")
    assert site.is_untouched("w1")
    site.lab.fault("clear", "w1")


def test_emptying_deletes_the_replicas_of_a_dead_disk_unless_one_is_the_last(site):
    site.lab.kube("longhorn-volume", "cold", "w1", "w2", "detached")
    site.lab.kube("longhorn-volume", "sole", "w1", "detached")
    site.break_disk("w1")
    with pytest.raises(Refusal, match=r"volume sole .*disk /var/mnt/longhorn is not Ready"):
        site.evacuate("w1", {"mode": "always"})
    assert site.holders("cold") == ["w1", "w2"]
    site.lab.kubectl("delete", "volumes.longhorn.io", "sole", f"--namespace={LONGHORN}")
    site.evacuate("w1", {"mode": "always", "timeout": 20})
    assert site.holders("cold") == ["w2"]
    site.lab.fault("clear", "w1")
    site.resume("w1")


def test_emptying_deletes_a_failed_replica_once_its_volume_is_whole_elsewhere(site):
    site.lab.volume("rebuilt", "w2", "w1")
    site.evacuate("w1")
    site.break_disk("w1")
    wait_until(lambda: site.status("rebuilt")["robustness"] == "degraded", "the replica to fail")
    site.lab.fault("clear", "w1")
    site.wait_for_disk("w1", "True")
    site.evacuate("w1", {"mode": "always", "timeout": 20})
    assert site.holders("rebuilt") == ["w2", "w3"]
    site.resume("w1")


def test_a_dead_node_is_removed_unless_it_holds_a_last_replica(running):
    site = running
    site.lab.volume("survivor", "w1", "w2", "w3")
    site.lab.kube("longhorn-volume", "only", "w3", "detached")
    site.lab.fault("down", "w3")
    wait_until(lambda: site.status("survivor")["robustness"] == "degraded", "the replica to fail")
    wait_until(lambda: site.lab.get("node", "w3")["status"]["conditions"][0]["status"] != "True", "w3 to be missed")
    with pytest.raises(Refusal, match=r"volume only .*last replica"):
        site.evacuate("w3", {"purpose": "removal"}, talos_allow="downtime")

    site.lab.kubectl("delete", "volumes.longhorn.io", "only", "-n", LONGHORN)
    assert site.evacuate("w3", {"purpose": "removal", "reason": "remove"})["moved"] == []
    with pytest.raises(Refusal, match="not Ready"):
        site.drain("w3")
    assert site.drain("w3", {"allow_dead": True})["evicted"] == []
    assert site.entry("w3")["reason"] == "remove"

    site.lab.kubectl("delete", "node", "w3")
    context = open_context(site.lab.directory)
    assert forget_node(context.session, "w3")
    context.close()
    assert site.lab.get("nodes.longhorn.io", "w3", LONGHORN) is None
    assert site.holders("survivor") == ["w1", "w2"]
