"""What every guard and every GitOps preset must do, and that the jobs ask a guard which they have never heard of."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import (
    DeadlineExpired,
    Problem,
    Refusal,
    refuse_if_any,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.guards import (
    disruption_of,
    problems_with,
)
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Guard, Limit
from ansible_collections.bronze.talos.plugins.module_utils._contracts.plan import Step
from ansible_collections.bronze.talos.plugins.module_utils._engine.runner import run_steps
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.gitops_contract import assert_gitops_contract
from support.in_process import open_context
from support.preset_inputs import GUARDS, install_guarded_systems
from support.rolling import running_cluster

every_guard = pytest.mark.parametrize("guard", PRESETS.guards, ids=lambda guard: guard.__name__)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("contracts"), {}, workers=3) as cluster:
        session = open_context(cluster.lab.directory).session
        # Before any system but etcd is there.
        cluster.problems_at_first = problems_with(
            session, disruption_of(session.records, session.cluster.node("w1"), "upgrade")
        )
        install_guarded_systems(cluster)
        yield cluster


def opened(cluster, **keywords):
    return closing(open_context(cluster.lab.directory, **keywords))


def asked(context, guard, reason="upgrade"):
    session = context.session
    return guard(session), disruption_of(session.records, session.cluster.node(GUARDS[guard.__name__][0]), reason)


def test_a_guard_consents_where_its_system_is_absent(cluster):
    assert cluster.problems_at_first == []


@every_guard
def test_a_guard_consents_to_a_healthy_cluster_and_its_questions_only_read(cluster, guard):
    writes = cluster.lab.command("writes")
    with opened(cluster) as context:
        own, disruption = asked(context, guard)
        own.admit(disruption)
        own.clear(disruption)
        assert [*own.problems_with(disruption), *own.health_blockers(disruption)] == []
        assert all(set(limit.shares) <= set(cluster.entries()) for limit in own.limits())
        own, disruption = asked(context, guard, "evacuate")
        assert all(isinstance(step, Step) for step in own.prepare(disruption))
    with opened(cluster, check_mode=True) as context:
        own, disruption = asked(context, guard, "evacuate")
        run_steps(context.session, *own.prepare(disruption))
        own.drain_terms(disruption)
        own.restore(disruption.node, wait=True)
    assert cluster.lab.command("writes") == writes


@every_guard
def test_a_guard_undoes_what_it_prepared_and_both_can_be_repeated(cluster, guard):
    with opened(cluster) as context:
        own, disruption = asked(context, guard, "evacuate")
        run_steps(context.session, *own.prepare(disruption))
        assert not run_steps(context.session, *own.prepare(disruption)).changed
        assert set(cluster.entries()[disruption.node.name]["journal"]) <= {own.key}
        own.restore(disruption.node, wait=True)
        assert not own.restore(disruption.node, wait=True)
    assert cluster.out_of_service() == set()


# A guard that only refuses has no state of its system to wait for.
@pytest.mark.parametrize(
    "guard", [guard for guard in PRESETS.guards if GUARDS[guard.__name__][1]], ids=lambda guard: guard.__name__
)
def test_a_guard_holds_a_node_back_while_its_system_is_unwell_or_unreadable(cluster, guard):
    for trouble in GUARDS[guard.__name__][1]:
        with trouble(cluster), opened(cluster, talos_wait_timeout=1) as context:
            own, disruption = asked(context, guard)
            with pytest.raises(DeadlineExpired, match="stays up"):
                own.clear(disruption)


def test_a_volume_of_an_unknown_csi_driver_stops_a_rollout_until_a_gate_names_it(cluster):
    source = {"driver": "linstor.csi.linbit.com", "volumeHandle": "pvc-1"}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": source}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "drbd"}, "spec": spec}
    gate = {"name": "LINSTOR", "csi_driver": source["driver"], "path": "/version", "that": "object.major == '1'"}
    missing = gate | {"path": "/api/v1/namespaces/default/services/linstor-controller:3370/proxy/v1/view/resources"}

    def plan(**variables):
        request = {"talos_nodes": "w1,w3", "talos_max_unavailable": 2, **variables}
        return cluster.module("talos_operation name=reboot defer_rollouts=true", **request)

    cluster.lab.kubectl("create", "--filename=-", stdin=json.dumps(volume))
    try:
        with pytest.raises(Refusal, match=r"CSI driver linstor\.csi\.linbit\.com"):
            plan()
        with pytest.raises(Refusal, match='services "linstor-controller" not found'):
            plan(talos_gates=[missing])
        assert plan(talos_gates=[gate])["waves"] == [["w1"], ["w3"]]
    finally:
        cluster.lab.kubectl("delete", "persistentvolume", "drbd")


class Veto(Guard):
    """All that a new guard takes. It notes each question, and says no to one."""

    def __init__(self, no_to=None):
        self.no_to, self.questions = no_to, []

    def answer(self, question):
        self.questions.append(question)
        return [Problem("the veto", f"it says no to {question}")] if question == self.no_to else []

    def limits(self):
        return [Limit("the veto", 1, {"w1": 1, "w3": 1})]

    def problems_with(self, disruption):
        return self.answer("problems_with")

    def admit(self, disruption):
        refuse_if_any(self.answer("admit"))

    def prepare(self, disruption):
        refuse_if_any(self.answer("prepare"))
        return [Step("", lambda: refuse_if_any(self.answer("its step")))]

    def clear(self, disruption):
        refuse_if_any(self.answer("clear"))

    def health_blockers(self, disruption):
        return self.answer("health_blockers")

    def restore(self, node, wait):
        return bool(self.answer("restore"))

    def losses(self, disruption):
        return self.answer("losses")

    def forget(self, name):
        self.answer("forget")


def beside(veto):
    return {"presets": replace(PRESETS, guards=[*PRESETS.guards, lambda _: veto])}


@pytest.mark.parametrize("operation", ["upgrade", "reboot", "evacuate", "remove"])
def test_every_plan_asks_a_new_guard(cluster, operation):
    module = f"talos_operation name={operation} defer_rollouts=true"
    variables = {"talos_nodes": "w3", "talos_confirm": "w3", "talos_version": "v1.12.7"}
    with pytest.raises(Refusal, match="says no to problems_with"):
        cluster.module(module, check_mode=True, **variables, **beside(Veto("problems_with")))


def test_the_waves_keep_a_new_guards_limits(cluster):
    module = "talos_operation name=reboot defer_rollouts=true"
    variables = {"talos_nodes": "w1,w3", "talos_max_unavailable": 2}
    assert cluster.module(module, **variables)["waves"] == [["w1", "w3"]]
    assert cluster.module(module, **variables, **beside(Veto()))["waves"] == [["w1"], ["w3"]]


def test_check_mode_asks_a_new_guard_for_its_steps_and_takes_none(cluster):
    veto = Veto()
    assert cluster.module("node_guards", "w3", check_mode=True, **beside(veto))["changed"]
    assert veto.questions == ["admit", "prepare"]


@pytest.mark.parametrize("question", ["admit", "prepare", "its step", "clear"])
def test_a_new_guards_no_leaves_the_node_up_and_in_service(cluster, question):
    with pytest.raises(Refusal, match=f"says no to {question}"):
        cluster.module("talos_upgrade", "w3", {"reboot": True}, **beside(Veto(question)))
    assert (cluster.restarted(), cluster.out_of_service(), cluster.cordoned()) == ([], set(), set())


@pytest.mark.parametrize("question", ["prepare", "its step"])
def test_an_evacuation_that_the_last_guard_refuses_is_undone_by_the_others(cluster, question):
    with pytest.raises(Refusal, match=f"says no to {question}"):
        cluster.module("node_guards", "w3", **beside(Veto(question)))
    assert cluster.out_of_service() == set()


def test_a_reboot_and_a_removal_put_their_questions_in_order(cluster):
    for_a_reboot, for_good = Veto(), Veto()
    cluster.module("talos_upgrade", "w3", {"reboot": True}, **beside(for_a_reboot))
    cluster.module("talos_remove", "w3", talos_confirm="w3", **beside(for_good))
    in_order = ["admit", "prepare", "its step", "clear", "health_blockers", "restore"]
    assert list(dict.fromkeys(for_a_reboot.questions)) == in_order
    assert for_good.questions == ["admit", "losses", "clear", "forget"]
    assert cluster.lab.audit() == []


def test_argocd_keeps_the_contract_of_a_gitops_preset(cluster):
    assert_gitops_contract(cluster.lab, {"annotations": {"argocd.argoproj.io/tracking-id": "root"}})
