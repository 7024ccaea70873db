from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import NodeEntry, Record
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.maintenance import (
    Maintenance,
    concurrency_blockers,
    in_maintenance,
)
from ansible_collections.bronze.talos.plugins.module_utils._config import image_choice as upgrade
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Limit
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.node import ImageVariables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.playbooks import UpgradeVariables
from ansible_collections.bronze.talos.plugins.module_utils._operations.kubernetes import control_plane as kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._operations.kubernetes import stages as kubernetes_upgrade
from ansible_collections.bronze.talos.plugins.module_utils._operations.kubernetes.removed import removed_api_warnings
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import EtcdStatus
from ansible_collections.bronze.talos.plugins.module_utils._talos.image import BootedImage, InstallerImage
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Machine, Probe
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK, Schematic

v = Version.parse
ISCSI = STOCK.with_extensions(["siderolabs/iscsi-tools"])
WITH_ISCSI = BootedImage(ISCSI.id, ISCSI, ("iscsi-tools",))


def machine(version="1.12.6", booted=None, kubernetes="1.34.3"):
    config = MachineConfig(f"machine: {{kubelet: {{image: 'kubelet:v{kubernetes}'}}}}\n")
    return Machine(Probe(Access.MEMBER, "192.0.2.1"), "running", v(version), "", booted or BootedImage(), "w1", config)


def target(version, schematic=STOCK, secure_boot=False):
    reference = f"factory.example/metal-installer{'-secureboot' * secure_boot}/{schematic.id}:{v(version)}"
    return upgrade.Target(v(version), InstallerImage(reference, schematic.id))


def own_image(reference, version="1.12.7", required=()):
    return upgrade.Target(v(version), InstallerImage(reference, None, unchecked=required))


def said(problems):
    return " ".join(map(str, problems))


def test_a_node_needs_an_upgrade_when_its_version_or_its_schematic_differs():
    assert target("1.12.6").is_running_on(machine())
    assert not target("1.12.7").is_running_on(machine())
    assert not target("1.12.6", ISCSI).is_running_on(machine())
    assert own_image("example/installer:v1.12.6", "1.12.6").is_running_on(machine(booted=WITH_ISCSI))


@pytest.mark.parametrize(
    ("node", "wanted", "cause"),
    [
        (machine(), target("1.12.5"), "would be a downgrade"),
        (machine("1.14.0"), target("1.14.0-rc.1"), "would be a downgrade"),
        (machine("1.11.5"), target("1.14.0"), "can only be installed from v1.12 or later"),
        (machine(kubernetes="1.31.4"), target("1.14.0"), "does not support Kubernetes v1.31.4, which the"),
        (machine(booted=BootedImage(secure_boot=True)), target("1.12.7"), "the node uses Secure Boot"),
        (machine(), own_image("example/installer:v1.12.6"), "its tag is v1.12.6"),
    ],
)
def test_an_unsafe_path_is_refused_for_its_one_cause(node, wanted, cause):
    [problem] = upgrade.path_problems(node, wanted)
    assert cause in str(problem)


@pytest.mark.parametrize(
    ("node", "wanted"),
    [
        (machine(), target("1.12.9")),
        (machine(), target("1.14.0")),
        (machine(booted=BootedImage(secure_boot=True)), target("1.12.7", secure_boot=True)),
    ],
)
def test_a_supported_path_passes(node, wanted):
    assert said(upgrade.path_problems(node, wanted)) == ""


@pytest.mark.parametrize("booted", [WITH_ISCSI, BootedImage(extensions=("iscsi-tools",))])
def test_an_extension_is_missed_whether_or_not_a_factory_built_the_image(booted):
    assert "iscsi-tools, which the node runs" in said(upgrade.extension_problems(machine(booted=booted), []))
    assert said(upgrade.extension_problems(machine(booted=booted), ISCSI.extensions)) == ""


@pytest.mark.parametrize("wanted", [target("1.12.7"), target("1.12.6", ISCSI)])
def test_the_old_version_or_the_old_schematic_is_a_fallback_that_names_both(wanted):
    problems = upgrade.outcome_problems(machine(), machine(), wanted, may_drop_extensions=False)
    assert f"came back with Talos v1.12.6 with schematic {STOCK.id[:12]} instead of {wanted}" in said(problems)


def test_an_image_that_could_not_be_read_is_judged_once_it_has_booted():
    before, after, wanted = machine(booted=WITH_ISCSI), machine("1.12.7"), own_image("example/installer:v1.12.7")
    assert "without siderolabs/iscsi-tools" in said(upgrade.outcome_problems(before, after, wanted, False))
    assert said(upgrade.outcome_problems(before, after, wanted, True)) == ""
    wanted = own_image("example/installer:v1.12.7", required=("siderolabs/zfs",))
    assert "without siderolabs/zfs" in said(upgrade.outcome_problems(before, after, wanted, True))


BOARD = Schematic.model_validate({"overlay": {"image": "siderolabs/sbc-raspberrypi", "name": "rpi_generic"}})
TUNED = Schematic.model_validate({"overlay": {**BOARD.overlay.model_dump(), "options": {"configTxt": "a"}}})


@pytest.mark.parametrize(
    ("booted", "variables", "new", "words"),
    [
        (BootedImage(factory="factory.example"), {}, ISCSI, ""),
        (BootedImage(), {}, STOCK, "no Image Factory built the node's image"),
        (BootedImage(), {"schematic": STOCK.id}, STOCK, ""),
        (BootedImage(BOARD.id, BOARD, factory=""), {}, BOARD.with_extensions(["a"]), ""),
        (BootedImage(BOARD.id, BOARD, factory=""), {}, TUNED, "its image or options change"),
        (BootedImage(BOARD.id, BOARD, factory=""), {}, None, "the new image's is not known"),
        (BootedImage(secure_boot=True, factory="factory.example"), {}, STOCK, ""),
        (BootedImage(secure_boot=True, factory="own.example"), {}, STOCK, "an image that own.example built"),
        (BootedImage(secure_boot=True, factory=""), {}, STOCK, "a factory that does not name itself"),
        (BootedImage(secure_boot=True), {"installer_image": "own.example/signed"}, None, ""),
    ],
)
def test_an_image_is_replaced_unasked_only_by_one_that_is_known_to_boot(booted, variables, new, words):
    settings = parse_variables(
        ImageVariables, {f"talos_{key}": value for key, value in {"version": "1.12.7", **variables}.items()}
    )
    found = said(
        upgrade.replacement_problems(machine(booted=booted), settings, "https://factory.example", booted.schematic, new)
    )
    assert words in found
    assert bool(found) == bool(words)


def test_kubernetes_moves_one_minor_version_at_a_time():
    [problem] = kubernetes_upgrade.step_problems({"w1": v("1.33.9"), "w2": v("1.34.0")}, v("1.35.0"))
    assert problem.hosts == ("w1",)
    assert problem.remedy.startswith("Upgrade to v1.34 first. Or follow the route")
    assert "-e talos_allow=multi_step" in problem.remedy


@pytest.mark.parametrize(("phase", "count"), [("pending", 0), ("started", 1), ("adopted", 1), ("done", 0)])
def test_only_a_handover_under_way_stands_against_kubernetes(phase, count):
    record = Record(contract="v1.12", cni="cilium", kube_proxy="replaced", handover=phase)
    assert len(list(kubernetes_upgrade.handover_problems(record, "Argo CD"))) == count


def test_only_apis_that_the_target_removes_are_warned_of():
    line = 'apiserver_requested_deprecated_apis{{group="{}",removed_release="{}",resource="{}",version="v1beta1"}} 1\n'
    metrics = "".join(line.format(*each) for each in [("a.io", "1.35", "x"), ("b.io", "1.36", "y"), ("", "", "z")])
    [warning] = removed_api_warnings(metrics, v("1.35.0"))
    assert warning.subject == "API a.io/v1beta1/x"


@pytest.mark.parametrize(
    ("node", "holders", "size", "blocker"),
    [
        ("cp1", [], 1, ""),
        ("cp1", ["w1"], 9, "a control plane goes alone"),
        ("w1", ["cp1"], 9, "a control plane goes alone"),
        ("w1", ["w3"], 1, "talos_max_unavailable allows 1"),
        ("w1", ["w3"], 2, ""),
        ("w1", ["w2"], 2, "it shares volume db with node-w2"),
    ],
)
def test_who_may_have_a_turn_beside_whom(node, holders, size, blocker):
    names = {host: f"node-{host}" for host in ("cp1", "w1", "w2", "w3")}
    found = said(
        concurrency_blockers(node, holders, {"cp1"}, size, names, [Limit.of_volume("db", ["node-w1", "node-w2"])])
    )
    assert found.startswith(blocker)
    assert bool(found) == bool(blocker)


def test_a_maintenance_survives_the_record_and_ends_with_the_nodes_removal():
    maintenance = Maintenance(purpose="reboot", step="changing", old_boot="b1")
    journal = {"maintenance": maintenance.model_dump(by_alias=True)}
    nodes = {"w1": NodeEntry(journal=journal), "w2": NodeEntry(state="removed", journal=journal), "w3": NodeEntry()}
    stored = Record(contract="v1.12", cni="cilium", kube_proxy="replaced", nodes=nodes).to_data()
    assert in_maintenance(Record.from_config_map({"data": stored})) == {"w1": maintenance}
    assert (maintenance.has_rebooted("b1"), maintenance.has_rebooted("b2")) == (False, True)
    assert not Maintenance(purpose="reboot").has_rebooted("b2")


def closes(value, began):
    return parse_variables(UpgradeVariables, {"talos_window_end": value}).window_closes(began)


def test_a_time_of_day_is_the_next_one_after_the_run_began():
    evening = datetime(2030, 1, 15, 22, 0).astimezone()
    assert closes("23:30", evening) == evening + timedelta(hours=1.5)
    assert closes("5:30", evening) == evening + timedelta(hours=7.5)
    assert closes("2030-01-01T05:30+01:00", evening) == datetime(2030, 1, 1, 4, 30, tzinfo=UTC)
    assert closes(None, evening) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [(1350, "Put it in quotes"), ("25:00", "neither"), ("dawn", "neither"), ("2030-01-01", "neither")],
)
def test_a_window_end_that_is_no_moment_is_refused(value, cause):
    with pytest.raises(Refusal, match=f"talos_window_end: .*{cause}"):
        closes(value, None)


@pytest.mark.parametrize(
    ("cilium", "allow", "words"),
    [
        ("1.18.0", (), "not with v1.35.0"),
        ("1.17.0", (), "does not know"),
        ("1.20.0", (), ""),
        ("1.18.0", ("untested",), ""),
    ],
)
def test_a_cilium_that_is_not_ours_is_judged_too(cilium, allow, words):
    agent = {"spec": {"template": {"spec": {"containers": [{"image": f"cilium:v{cilium}"}]}}}}
    session = SimpleNamespace(
        settings=SimpleNamespace(kubernetes_version=v("1.35.0")),
        cluster=SimpleNamespace(allows=allow.__contains__),
        kubernetes=SimpleNamespace(find=lambda *_, **__: [agent]),
        warn=str,
        presets=PRESETS,
        network=PRESETS.networks["unmanaged"],
    )
    state = SimpleNamespace(inputs=SimpleNamespace(running_cni=None, kubernetes=v("1.34.3")))
    found = said(kubernetes._network_problems(session, state))
    assert words in found
    assert ("add -e talos_allow=untested" in found) == bool(words)


def test_the_plan_says_that_a_digest_cannot_follow_an_upgrade():
    (note,) = kubernetes.digest_notes([machine(kubernetes="1.34.3@sha256:abc"), machine()])
    assert note.startswith("The kubelet image is pinned by a digest")


@pytest.mark.parametrize(
    ("errors", "error_text"),
    [
        ("memberID:10 alarm:NOSPACE", ""),
        ("memberID:11 alarm:CORRUPT", ""),
        ("memberID:10 alarm:CORRUPT", "its data is corrupt"),
        ("etcdserver: no leader, memberID:10 alarm:NOSPACE", "etcdserver: no leader"),
    ],
)
def test_of_all_alarms_only_its_own_corruption_counts_against_a_member(errors, error_text):
    assert EtcdStatus("a", "a", errors).own_errors == error_text
