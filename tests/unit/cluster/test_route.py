"""Routes from the collection's own data, and the words in which a missing one is explained."""

from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Problem
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._cluster.route.planner import plan_route
from support.route_inputs import route_inputs, targets

STAYS = "1.34.3>1.34.3"


def route(*ways, **options):
    found = plan_route(route_inputs(*ways, **options))
    assert not found.problems
    return targets(found.steps)


def refusal(*ways, **options):
    found = plan_route(route_inputs(*ways, **options))
    assert not found.steps
    return " ".join(map(str, found.problems))


def test_a_cluster_that_is_a_year_behind_interleaves_all_four():
    steps = route("1.11.5>1.14.0", "1.31.2>1.35.2", Cilium="1.18.2>1.20.0", Longhorn="1.10.1>1.12.1")
    assert [step.rpartition(".")[0] for step in steps] == [
        *("Talos 1.12", "Talos 1.13", "Kubernetes 1.32", "Talos 1.14", "Kubernetes 1.33", "Cilium 1.19"),
        *("Kubernetes 1.34", "Cilium 1.20", "Kubernetes 1.35", "Longhorn 1.11", "Longhorn 1.12"),
    ]
    assert {"Talos 1.12.11", "Talos 1.13.9", "Cilium 1.19.6", "Longhorn 1.11.3"} < set(steps)


def test_a_cluster_at_the_inventorys_versions_has_no_step():
    assert route("1.13.9>1.13.9", STAYS, Cilium="1.20.0>1.20.0", Longhorn="1.12.1") == []


@pytest.mark.parametrize(
    ("listed", "iscsi", "taken"),
    [
        (["1.13.7", "1.13.8", "1.13.12"], True, ["1.13.12"]),
        (["1.13.7", "1.13.8"], True, ["1.13.7"]),
        (["1.13.7", "1.13.8"], False, ["1.13.8"]),
        (["1.12.11"], False, ["1.13.9"]),
    ],
)
def test_talos_takes_the_last_patch_release_without_a_risk_for_this_cluster(listed, iscsi, taken):
    steps = route("1.12.6>1.14.0", STAYS, listed={"Talos": listed}, iscsi=iscsi)
    assert steps == [f"Talos {each}" for each in (*taken, "1.14.0")]


def test_a_release_that_the_factory_has_withdrawn_is_passed_over():
    inputs = route_inputs("1.12.6>1.14.0", STAYS)
    inputs = replace(inputs, facts=replace(inputs.facts, withdrawn={Version(1, 13, 9): "the factory"}))
    assert targets(plan_route(inputs).steps) == ["Talos 1.13.8", "Talos 1.14.0"]


def test_a_patch_release_comes_first_only_where_the_next_minor_version_needs_it():
    assert route("1.13.0>1.14.0", STAYS) == ["Talos 1.13.9", "Talos 1.14.0"]
    assert route("1.13.2>1.14.0", STAYS) == route("1.13.0>1.14.0", STAYS, etcd_image="etcd:v3.6.9") == ["Talos 1.14.0"]
    assert route("1.13.9", STAYS, Rook="1.19.4>1.20.6") == ["Rook 1.19.10", "Rook 1.20.6"]


def test_a_chart_takes_an_older_patch_release_if_the_last_needs_a_newer_kubernetes():
    assert route("1.13.9", "1.33.1>1.33.1", Longhorn="1.10.2>1.12.1") == ["Longhorn 1.11.2", "Longhorn 1.12.1"]


def test_an_unfinished_step_is_finished_first_even_if_a_later_patch_release_has_come_out():
    nodes = {"cp1": "1.13.7>1.14.0", "w1": "1.12.6>1.14.0"}
    first, last = plan_route(route_inputs(nodes, STAYS)).steps
    assert (str(first), first.hosts, first.is_begun) == ("Talos v1.12.6 to v1.13.7", ("w1",), True)
    assert (str(last), last.hosts, last.is_begun) == ("Talos v1.13.7 to v1.14.0", ("cp1", "w1"), False)
    assert route("1.12.6>1.13.9", "1.33.1+1.34.1>1.35.2") == ["Kubernetes 1.34.1", "Talos 1.13.9", "Kubernetes 1.35.2"]
    assert route("1.12.6>1.13.9", STAYS, Cilium="1.19.6+1.20.0>1.20.0") == ["Cilium 1.20.0", "Talos 1.13.9"]


def test_a_step_of_which_only_one_install_is_done_is_finished_too():
    inputs = route_inputs("1.12.6>1.14.0", STAYS)
    nodes = {**inputs.nodes, "cp1": replace(inputs.nodes["cp1"], armed=Version(1, 13, 11))}
    assert targets(plan_route(replace(inputs, nodes=nodes)).steps) == ["Talos 1.13.11", "Talos 1.14.0"]


def test_no_node_follows_another_to_a_withdrawn_release():
    assert route({"cp1": "1.13.1>1.14.0", "w1": "1.12.6>1.14.0"}, STAYS) == ["Talos 1.13.9", "Talos 1.14.0"]


def test_a_new_node_at_the_inventorys_version_makes_no_other_skip_a_minor_version():
    first, last = plan_route(route_inputs({"cp1": "1.12.6>1.14.0", "w1": "1.14.0>1.14.0"}, STAYS)).steps
    assert targets([first, last]) == ["Talos 1.13.9", "Talos 1.14.0"]
    assert first.hosts == last.hosts == ("cp1",)


def test_a_node_stops_at_its_own_version_and_a_risk_names_every_exposed_node():
    nodes = {"cp1": "1.12.6>1.14.0", "w1": "1.12.6>1.13.8", "w2": "1.12.6>1.13.8"}
    first, last = plan_route(route_inputs(nodes, STAYS, iscsi=True, untested=True)).steps
    assert {host: each.bare for host, each in last.after.talos.items()} == {
        "cp1": "1.14.0",
        "w1": "1.13.8",
        "w2": "1.13.8",
    }
    assert [risk.problem.hosts for step in (first, last) for risk in step.risks if risk.refuses] == [("w1", "w2")]


def test_a_cluster_leaves_an_unsupported_pair_before_it_does_anything_else():
    found = plan_route(route_inputs("1.12.6>1.13.9", "1.35.2>1.35.2", Cilium="1.18.2>1.20.0"))
    assert targets(found.steps) == ["Cilium 1.19.6", "Cilium 1.20.0", "Talos 1.13.9"]
    assert "Cilium 1.18.2 is tested with Kubernetes v1.30 to v1.33, and not with v1.35.2" in str(found.warnings[0])
    assert route("1.12.6", "1.31.2>1.33.1", Cilium="1.20.0")[-1] == "Kubernetes 1.33.1"
    assert route("1.12.6>1.13.9", "1.36.0>1.36.2") == ["Talos 1.13.9", "Kubernetes 1.36.2"]
    assert route("1.12.6", "1.32.1>1.33.1", Cilium="1.17.4>1.18.2") == ["Cilium 1.18.2", "Kubernetes 1.33.1"]


@pytest.mark.parametrize(
    ("ways", "options", "last_steps"),
    [
        (("1.13.9>1.16.1", "1.33.1>1.34.3"), {}, ["Talos 1.15.0", "Talos 1.16.1"]),
        (("1.14.0>1.15.2", "1.36.1>1.38.1"), {}, ["Talos 1.15.2", "Kubernetes 1.38.1"]),
        (("1.14.0", STAYS), {"Cilium": "1.20.0>1.22.1"}, ["Cilium 1.21.0", "Cilium 1.22.1"]),
    ],
)
def test_versions_beyond_the_data_pass_with_untested(ways, options, last_steps):
    assert "Or add -e talos_allow=untested." in refusal(*ways, **options)
    assert route(*ways, untested=True, **options)[-2:] == last_steps


@pytest.mark.parametrize(
    ("ways", "options", "words"),
    [
        (("1.13.9", "1.34.3>1.35.2"), {"Cilium": "1.19.6"}, "Cilium 1.19.6 is tested with Kubernetes v1.31 to v1.34"),
        (("1.14.0", "1.36.1>1.37.0"), {"Cilium": "1.20.0"}, "knows of no later Cilium"),
        (("1.13.9", "1.34.3>1.35.2"), {"Rook": "1.18.2>1.18.9"}, "and not with v1.35.2. Raise talos_rook_version."),
        (("1.12.6", "1.32.1>1.33.1"), {"Cilium": "1.17.4"}, "does not know whether Cilium 1.17.4 is tested with"),
        (("1.12.6>1.13.1", STAYS), {}, "v1.13.1 was withdrawn"),
    ],
)
def test_a_route_that_needs_untested_names_the_pair_or_the_risk(ways, options, words):
    assert words in refusal(*ways, **options)
    assert route(*ways, untested=True, **options)


@pytest.mark.parametrize(
    ("ways", "options", "words"),
    [
        (("1.13.9", "1.33.1>1.33.1"), {"Longhorn": "1.12.1>1.13.0"}, "Longhorn 1.13.0 needs Kubernetes v1.34"),
        (({"cp1": "1.12.6>1.13.9", "w1": "1.12.6"}, "1.35.2>1.36.1"), {}, "Talos v1.12.6 does not support Kubernetes"),
        (
            ({"cp1": "1.13.0>1.14.0", "cp2": "1.13.0"}, STAYS),
            {},
            "cp2: talos_version: Talos v1.14.0 moves etcd to v3.7",
        ),
        (("1.13.9", "1.33.1>1.35.2"), {"left_behind": {"w9": "1.33.1"}}, "w9: talos_kubernetes_version: this run does"),
        (("1.13.9", "1.32.1+1.34.1>1.34.1"), {}, "more than one minor version ahead"),
        (("1.13.9>1.12.6", STAYS), {}, "would be a downgrade"),
        (("1.13.9", "1.34.3>1.34.1"), {}, "a route never goes back to v1.34.1"),
        (("1.14.0>2.0.0", STAYS), {}, "another major version"),
        (("1.14.0", STAYS), {"Cilium": "1.20.0>2.0.0"}, "another major version"),
    ],
)
def test_no_consent_opens_an_impossible_route(ways, options, words):
    assert words in refusal(*ways, untested=True, **options)


def test_a_chart_step_has_the_risks_of_what_the_cluster_uses():
    inputs = route_inputs("1.13.9", STAYS, Cilium="1.19.6>1.20.0")
    features = {**inputs.facts.features, "proxylib-policies": ["CiliumNetworkPolicy default/kafka"]}
    found = plan_route(replace(inputs, facts=replace(inputs.facts, features=features)))
    assert "CiliumNetworkPolicy default/kafka" in str(found.problems[0])
    assert targets(found.untested_steps) == targets(plan_route(inputs).steps) == ["Cilium 1.20.0"]


def test_a_preset_can_rule_a_release_out():
    inputs = route_inputs("1.13.9", STAYS, Rook="1.18.11>1.19.10")
    problem = Problem("talos_rook_version", "it needs a newer Ceph")
    inputs = replace(inputs, charts=[replace(inputs.charts[0], problems_with=lambda release: [problem])])
    assert plan_route(inputs).problems == [problem]
