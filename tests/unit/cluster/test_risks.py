"""Judging known risks, and the data that they and the routes come from."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility import removals
from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.charts import CHART_SERIES
from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.kubernetes import NEWEST_KUBERNETES
from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.risks import RISKS, Feature
from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.talos import TALOS_SERIES, WITHDRAWN
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Problem, Refusal, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.version_steps import (
    pairing_problems,
    talos_step_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.image_factory import read_releases
from ansible_collections.bronze.talos.plugins.module_utils._cluster.risks.judge import (
    Facts,
    NodeFacts,
    VersionStep,
    risks_of,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.etcd_version import etcd_version
from ansible_collections.bronze.talos.plugins.module_utils._jobs.discovery.draft import _kubernetes_for
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.rollback import _rejected_config_problems
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._presets.tuppr import SUSPEND, Upgrade, running_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.paths import ROOT

v = Version.parse
UNUSED = dict.fromkeys(get_args(Feature), ())
ISCSI, GPU = {"extensions": ["iscsi-tools"]}, {"extensions": ["nvidia-container-toolkit-lts"]}
MULTIPATH = {"extensions": ["multipath-tools"]}


def judged(step, *, talos="1.12.6", cilium=None, features=UNUSED, **node):
    """The names of the risks. Those that only warn end in a question mark."""
    system, running, wanted = step.split()
    own = replace(NodeFacts(v(running if system == "Talos" else talos), documents=()), **node)
    facts = Facts({"w1": own}, {"Cilium": v(cilium)} if cilium else {}, features)
    found = risks_of(VersionStep(system, v(running), v(wanted)), facts)
    return [each.name if each.refuses else f"{each.name}?" for each in found]


def using(feature):
    return {"features": UNUSED | {feature: ["an object"]}}


@pytest.mark.parametrize(
    ("step", "cluster", "expected"),
    [
        ("Talos 1.13.0 1.13.1", {}, ["withdrawn"]),
        ("Talos 1.13.2 1.13.1", {}, ["withdrawn"]),
        ("Talos 1.13.1 1.13.2", {}, []),
        ("Talos 1.13.1 1.13.0", {}, []),
        ("Talos 1.13.1 1.13.1", {}, []),
        ("Talos 1.13.7 1.13.8", ISCSI, ["iscsi-old-records"]),
        ("Talos 1.13.9 1.13.8", ISCSI, ["iscsi-old-records"]),
        ("Talos 1.13.8 1.13.7", ISCSI, ["iscsi-new-records"]),
        ("Talos 1.13.8 1.12.11", ISCSI, ["iscsi-new-records"]),
        ("Talos 1.13.8 1.13.9", ISCSI, []),
        ("Talos 1.13.7 1.13.9", ISCSI, []),
        ("Talos 1.13.9 1.13.7", ISCSI, []),
        ("Talos 1.13.7 1.13.8", {}, []),
        ("Talos 1.12.1 1.12.2", {"cilium": "1.18.6"}, ["bpf-verifier"]),
        ("Talos 1.12.1 1.12.2", {"cilium": "1.18.12"}, []),
        ("Talos 1.12.1 1.12.2", {}, []),
        ("Talos 1.12.2 1.12.11", {"cilium": "1.18.6"}, []),
        ("Cilium 1.18.5 1.19.0", {"talos": "1.12.2"}, ["bpf-verifier"]),
        ("Cilium 1.18.5 1.19.0", {}, []),
        ("Talos 1.12.11 1.14.0", GPU | using("nvidia-device-plugin"), ["nvidia-device-plugin"]),
        ("Talos 1.13.2 1.13.9", GPU | using("nvidia-device-plugin"), []),
        ("Talos 1.12.11 1.13.9", using("nvidia-device-plugin"), []),
        ("Talos 1.12.11 1.13.9", GPU, []),
        ("Talos 1.12.11 1.13.9", GPU | {"features": {}}, ["nvidia-device-plugin?"]),
        ("Talos 1.13.9 1.14.0", MULTIPATH, ["multipath-config"]),
        ("Talos 1.13.9 1.14.0", MULTIPATH | {"documents": ["EtcFileConfig/multipath.conf"]}, []),
        ("Talos 1.13.9 1.14.0", MULTIPATH | {"documents": None}, ["multipath-config?"]),
        ("Talos 1.13.9 1.14.0", {"is_controlplane": True}, ["etcd-http-port?"]),
        ("Cilium 1.19.6 1.20.0", {}, []),
        ("Cilium 1.19.6 1.20.0", using("proxylib-policies"), ["proxylib-policies"]),
        ("Cilium 1.19.6 1.20.0", using("alpha-node-configs"), ["node-config-version?"]),
        ("Cilium 1.20.0 1.20.1", using("old-gateway-api"), []),
        ("Talos 1.14.0 1.15.0", {}, ["unknown-version"]),
        ("Talos 1.16.0 1.15.0", {}, ["unknown-version"]),
        ("Talos 1.15.0 1.15.1", {}, ["unknown-version?"]),
        ("Talos 1.15.0 1.14.0", {}, []),
        ("Talos 1.14.0 1.14.30", {}, []),
        ("Kubernetes 1.37.3 1.38.0", {}, ["unknown-version"]),
    ],
)
def test_a_step_has_a_risk_only_where_the_cluster_is_exposed(step, cluster, expected):
    assert judged(step, **cluster) == expected


def test_a_risk_names_only_the_exposed_hosts_and_follows_earlier_steps():
    facts = Facts({"w1": NodeFacts(v("1.12.1")), "w2": NodeFacts(v("1.12.1"))})
    later = facts.after(VersionStep("Talos", v("1.12.1"), v("1.12.2"), ("w2",)))
    step = VersionStep("Cilium", v("1.18.5"), v("1.18.6"))
    assert risks_of(step, facts) == []
    assert [each.problem.hosts for each in risks_of(step, later)] == [("w2",)]


def test_every_entry_has_a_source_and_every_risk_is_enforced_and_in_the_manual():
    rows = [*TALOS_SERIES.values(), *(row for series in CHART_SERIES.values() for row in series.values()), *RISKS]
    assert all(re.fullmatch(r"https://\S+", source) for source in [*(row.source for row in rows), *WITHDRAWN.values()])
    # No other step asks for its risks yet.
    assert {risk.system for risk in RISKS} == {"Talos", "Cilium"}
    assert set(PRESETS.feature_readers) == set(get_args(Feature)) == {risk.feature for risk in RISKS} - {None}
    manual = (ROOT / "docs/reference/talos-versions.md").read_text()
    assert [risk.name for risk in RISKS if risk.source not in manual] == []
    assert max(removals.GATES.values()) == NEWEST_KUBERNETES


@pytest.mark.parametrize(
    ("talos", "kubernetes", "cause"),
    [
        ("1.15.0", "1.33.0", None),
        ("1.15.0", "1.38.0", None),
        ("1.15.0", "1.32.0", "not expected to support"),
        ("1.14.0", "1.38.0", "does not support"),
        ("1.9.5", "1.32.0", "too old"),
    ],
)
def test_a_talos_beyond_the_table_is_paired_as_the_earlier_ones_were(talos, kubernetes, cause):
    found = [each.cause for each in pairing_problems(v(talos), v(kubernetes))]
    assert [cause in each for each in found] == ([True] if cause else [])


def test_a_talos_beyond_the_table_keeps_the_rules_of_the_newest_in_it():
    assert not list(talos_step_problems(v("1.13.9"), v("1.15.0")))
    assert list(talos_step_problems(v("1.12.11"), v("1.15.0")))
    assert etcd_version(MachineConfig("machine: {}"), v("1.15.0")) == v("3.7.1")
    guesses = [str(_kubernetes_for(v(each))) for each in ("1.10.9", "1.15.0", "1.17.0")]
    assert guesses == ["v1.33.0", "v1.34.3", "v1.35.0"]


@pytest.mark.parametrize(
    ("broken", "expected"),
    [
        (b'["v1.13.1"]', {v("1.13.1")}),
        (b"null", set()),
        # An older factory ignores the parameter.
        (b'["v1.13.0", "v1.13.2"]', set()),
        (b"<html>", None),
        (b"7", None),
        (Unreachable("no route"), None),
    ],
)
def test_only_a_clear_answer_of_the_factory_withdraws_a_release(broken, expected):
    def fetch(url, timeout):
        if url.endswith("/versions"):
            return json.dumps(["v1.13.0", "v1.13.2"]).encode()
        if isinstance(broken, Exception):
            raise broken
        return broken

    assert read_releases(SimpleNamespace(fetch=fetch), "https://factory.example", withdrawn=True) == expected


def test_a_rollback_from_beyond_the_tables_needs_the_old_talosctls_word():
    def problems(own_release, allowed=()):
        cluster = SimpleNamespace(allows=lambda name: name in allowed)
        session = SimpleNamespace(talosctls=SimpleNamespace(own_release=own_release), cluster=cluster, warn=said.append)
        machine = SimpleNamespace(config=MachineConfig("machine: {}"))
        return [each.cause for each in _rejected_config_problems(session, machine, v("1.14.0"))]

    def rejecting(_):
        return SimpleNamespace(validation_errors=lambda _: ["unknown keys found"])

    def missing(_):
        raise Refusal(Problem("talosctl", "it cannot be downloaded"))

    said = []
    assert problems(rejecting, ["untested"]) == ["it cannot read the node's config: unknown keys found"]
    assert problems(missing) == ["it is not known to read the node's config: it cannot be downloaded"]
    assert (problems(missing, ["untested"]), len(said)) == ([], 1)


def tuppr_blocks(phase, *, annotations=None, jobs=(), is_drained=False):
    resource = {"metadata": {"name": "cluster", "annotations": annotations}, "status": {"phase": phase}}
    return bool(list(running_problems([Upgrade("TalosUpgrade", resource)], jobs, is_drained=is_drained)))


def test_tuppr_blocks_only_while_it_runs():
    in_flight = ["PreHook", "Draining", "Upgrading", "Rebooting", "PostHook", "InProgress"]
    phases = [None, "Completed", "Failed", "MaintenanceWindow", "Pending", "HealthChecking", *in_flight]
    assert [phase for phase in phases if tuppr_blocks(phase)] == ["Pending", "HealthChecking", *in_flight]
    assert [phase for phase in phases if tuppr_blocks(phase, is_drained=True)] == in_flight


def test_a_suspended_tuppr_blocks_only_until_its_job_has_ended():
    job = {"metadata": {"namespace": "system-upgrade", "name": "w1"}, "status": {"active": 1}}
    assert tuppr_blocks("Pending", annotations={SUSPEND: "true"}, jobs=[job])
    assert not tuppr_blocks("Pending", annotations={SUSPEND: "true"}, jobs=[job | {"status": {"succeeded": 1}}])
