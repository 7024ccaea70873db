"""Every operation, as a scenario that the tests in tests/integration/interruptions kill after each of its writes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pytest
from integration.rotation.rotating import GAPS

from support.interruptions import clusters, commands, reinstalls, stories
from support.interruptions.clusters import PAIR, STORAGE, Shape
from support.interruptions.full_etcd import TAKES_WRITES, FullEtcd
from support.lab import needs_talosctl


@dataclass(frozen=True)
class Scenario:
    name: str
    # A name in the registry of operations, or one in OTHER_OPERATIONS.
    operation: str
    shape: Shape
    story: stories.Story
    # The variables on the command line.
    request: dict = field(default_factory=dict)
    # The end of an undisturbed run, where it is not that of `states.SETTLED`. Every killed run must end like that run.
    expected: dict = field(default_factory=dict)
    # The harms that the request consents to.
    outages: tuple = ()
    # True if the command does its work again each time, so that nothing is left to finish after its last write.
    repeats: bool = False
    marks: tuple = ()

    @property
    def playbook(self):
        return OTHER_OPERATIONS.get(self.operation, (self.operation,))[0]

    @property
    def modules(self) -> Callable:
        if self.operation in OTHER_OPERATIONS:
            return OTHER_OPERATIONS[self.operation][1]
        return commands.operation(self.operation)


# The playbook and the modules of each operation that is not simply talos_operation in a playbook of its name.
OTHER_OPERATIONS = {
    "kubernetes": ("upgrade", commands.operation("upgrade")),
    "contract_move": ("upgrade", commands.operation("upgrade")),
    "restore": ("restore", commands.restore),
    "resume": ("resume", commands.resume),
    "shutdown": ("shutdown", commands.power("talos_shutdown")),
    "startup": ("startup", commands.power("talos_startup")),
    "site": ("site", commands.site),
    "handover": ("site", commands.site),
    "kube_proxy_switch": ("site", commands.site),
}

EXTENDED = (pytest.mark.extended,)
DOWNTIME = {"talos_allow": "downtime"}
W1 = {"talos_nodes": "w1"}
CONFIRMED_W1 = {**W1, "talos_confirm": "w1"}
CONFIRMED = {"talos_confirm": "lab"}
NO_QUORUM = ("quorum-lost",)
WIPED = (*NO_QUORUM, "reboot-without-a-drain")
BOTH = {"replicas": ["w1", "w2"]}
NOT_REBUILT = {**BOTH, "rebuilt": False}

# The parts of the secrets bundle that each secret stands for.
SECRETS = {
    "talos_ca": {"certs.os"},
    "kubernetes_ca": {"certs.k8s"},
    "aggregator_ca": {"certs.k8saggregator"},
    "service_account": {"certs.k8sserviceaccount"},
    "etcd_ca": {"certs.etcd"},
    "tokens": {"secrets.bootstraptoken", "trustdinfo.token"},
    "discovery": {"cluster.id", "cluster.secret"},
}
ALL_SECRETS = set().union(*SECRETS.values())


def rotation(secret, replaced, rebooted=(), shape=PAIR, marks=()):
    """Before Talos 1.14 a node holds only one of some secrets, which leaves gaps in service."""
    expected = {
        "replaced": replaced,
        "disruptions": sorted(f"Reboot {host}" for host in rebooted),
        "keeps the old bundle once": True,
        "old talosconfig works": {"certs.os" not in replaced},
        "talosconfig works": {True},
        "password": "walnut",
    }
    outages = NO_QUORUM + GAPS if shape.talos_version == "v1.12.6" else NO_QUORUM
    name, request = f"rotate {secret} on {shape.talos_version}", {"talos_rotate": secret, **CONFIRMED, **DOWNTIME}
    return Scenario(name, "rotate", shape, stories.Rotation(), request, expected, outages, marks=marks)


def contract_move(source, target, order, by_reboot, marks=()):
    rebooted = order if by_reboot else []
    disruptions = sorted(f"Reboot {host}" for host in rebooted)
    return Scenario(
        f"move the contract from {source} to {target}",
        "contract_move",
        clusters.on_contract(source, "v1.12.6" if target == "v1.12" else f"{target}.0", workers=len(order) - 1),
        stories.ContractMove(talos_config_contract=target),
        {"talos_confirm_contract": target, **DOWNTIME},
        {"contract": target, "configured": order, "rebooted": rebooted, "disruptions": disruptions},
        NO_QUORUM if by_reboot else (),
        marks=marks,
    )


def restore(name, shape, controlplanes, marks=()):
    expected = {"etcd": controlplanes, "data": {"treasure"}, "keeps newer data": True}
    expected["disruptions"] = [f"Reset {host}" for host in controlplanes]
    request = CONFIRMED | DOWNTIME
    return Scenario(name, "restore", shape, stories.Restore(), request, expected, WIPED, marks=marks)


def reinstall(host, shape, *, is_wiped, marks=()):
    name = f"reinstall the {'wiped' if is_wiped else 'live'} host {host}"
    story = reinstalls.Reinstall(host, is_wiped=is_wiped)
    expected = {"disruptions": [] if is_wiped else [f"Reset {host}"], "installs": [host], **reinstalls.KEPT}
    if shape.controlplanes == 3:
        expected["etcd"] = ["cp1", "cp2", "cp3"]
    return Scenario(
        name, "reinstall", shape, story, {"talos_nodes": host, "talos_confirm": host}, expected, marks=marks
    )


def first_site(name, shape, controlplanes, marks=()):
    expected = {"knows the machines": True, "handover": "pending", "inline": controlplanes, "etcd": controlplanes}
    return Scenario(name, "site", replace(shape, is_installed=False), stories.FirstSite(), {}, expected, marks=marks)


def hand_over(name, shape, marks=()):
    expected = {"handover": "done", "inline": [], "releases": ["deployed"], "same pods": True}
    return Scenario(name, "handover", shape, stories.HandOver(), expected=expected, marks=marks)


def first_sync(controller):
    shape = Shape(workers=0, variables=clusters.CILIUM, lab_options={"private_git": True, "gitops": controller})
    expected = dict.fromkeys(("git owns cilium", "same pods", "has all objects", "has digests"), True)
    expected |= {"handover": "done", "root": "created"}
    name = f"apply bootstrap/ and start the sync with {controller}"
    return Scenario(name, "site", shape, stories.FirstSync(controller), expected=expected, marks=EXTENDED)


def kube_proxy_switch(before, after):
    has_proxy = after == "enabled"
    return Scenario(
        f"switch kube-proxy to {after}",
        "kube_proxy_switch",
        clusters.PAIR_WITH_CILIUM.but(talos_kube_proxy=before),
        stories.KubeProxySwitch(talos_kube_proxy=after),
        {"talos_confirm_kube_proxy": after},
        {
            "mode": after,
            "kube-proxy exists": {has_proxy},
            "replacement": str(not has_proxy).lower(),
            "old agents": set(),
        },
    )


# By the test file that runs them, so that several workers can share them.
SCENARIOS = {
    "upgrades": [
        Scenario(
            "upgrade Talos",
            "upgrade",
            PAIR,
            stories.NewImage("cp1", "w1"),
            DOWNTIME,
            {"disruptions": ["Upgrade cp1", "Upgrade w1"], "restarted": ["cp1", "w1"]},
            NO_QUORUM,
        ),
        Scenario(
            "upgrade Talos with three control planes and storage",
            "upgrade",
            clusters.FULL,
            stories.NewImage("cp2", "w1"),
            expected={"disruptions": ["Upgrade cp2", "Upgrade w1"], "restarted": ["cp2", "w1"], **BOTH},
            marks=EXTENDED,
        ),
        Scenario(
            "upgrade Kubernetes",
            "kubernetes",
            PAIR,
            stories.Story(talos_kubernetes_version="v1.34.4"),
            expected={"kubernetes": {"v1.34.4"}},
        ),
        Scenario(
            "upgrade Kubernetes with three control planes and storage",
            "kubernetes",
            clusters.FULL,
            stories.Story(talos_kubernetes_version="v1.34.4"),
            expected={"kubernetes": {"v1.34.4"}, **BOTH},
            marks=EXTENDED,
        ),
        Scenario(
            "reboot", "reboot", STORAGE, stories.Story(), W1, {"disruptions": ["Reboot w1"], **BOTH}, repeats=True
        ),
        Scenario(
            "reboot a single node with a volume",
            "reboot",
            clusters.SINGLE_NODE,
            stories.Story(),
            {"talos_nodes": "cp1", **DOWNTIME},
            {"disruptions": ["Reboot cp1"], "replicas": ["cp1"]},
            NO_QUORUM,
            repeats=True,
            marks=EXTENDED,
        ),
        Scenario(
            "roll back",
            "rollback",
            STORAGE,
            stories.UpgradedWorker(),
            CONFIRMED_W1,
            # The node's config still names the image that it has left, until site.yml runs.
            {
                "differs": True,
                "disruptions": ["Rollback w1"],
                "talos": dict.fromkeys(("cp1", "w1", "w2"), "v1.12.6"),
                "armed": None,
            }
            | BOTH,
        ),
        contract_move("v1.11", "v1.12", ["w1", "cp1"], by_reboot=True),
        contract_move("v1.11", "v1.13", ["w1", "cp1", "w2"], by_reboot=True, marks=(*EXTENDED, needs_talosctl(13))),
        contract_move("v1.12", "v1.14", ["w1", "cp1", "w2"], by_reboot=False, marks=(*EXTENDED, needs_talosctl(14))),
    ],
    "rotations": [
        rotation("talos_ca", SECRETS["talos_ca"]),
        rotation("kubernetes_ca", SECRETS["kubernetes_ca"], ["cp1", "w1"]),
        rotation("aggregator_ca", SECRETS["aggregator_ca"]),
        rotation("service_account", SECRETS["service_account"], ["cp1", "w1"], marks=EXTENDED),
        rotation("etcd_ca", SECRETS["etcd_ca"], ["cp1"] * 3, marks=EXTENDED),
        rotation("tokens", SECRETS["tokens"], ["cp1", "w1"], marks=EXTENDED),
        rotation("discovery", SECRETS["discovery"]),
        rotation("all", ALL_SECRETS, ["w1", *["cp1"] * 4], marks=EXTENDED),
        rotation(
            "all",
            ALL_SECRETS | {"secrets.secretboxencryptionsecret"},
            ["w1", *["cp1"] * 4],
            replace(PAIR, talos_version="v1.14.0"),
            marks=(*EXTENDED, needs_talosctl(14)),
        ),
    ],
    "hardware": [
        Scenario(
            "shut the cluster down",
            "shutdown",
            STORAGE,
            stories.Shutdown(),
            CONFIRMED,
            {"stopped": ["cp1", "w1", "w2"], **NOT_REBUILT},
            NO_QUORUM,
        ),
        Scenario("shut a node down", "shutdown", STORAGE, stories.Shutdown(**W1), W1, {"stopped": ["w1"], **BOTH}),
        Scenario(
            "start the cluster",
            "startup",
            STORAGE,
            stories.Startup(),
            expected={"stopped": ["cp1", "w1", "w2"], **NOT_REBUILT},
            outages=NO_QUORUM,
        ),
        Scenario("start a node", "startup", STORAGE, stories.Startup(**W1), W1, {"stopped": ["w1"], **BOTH}),
        Scenario(
            "replace a disk",
            "replace_disk",
            STORAGE,
            stories.SwappedDisk(),
            CONFIRMED_W1,
            {"disruptions": ["Reboot w1"], **BOTH},
        ),
        Scenario(
            "evacuate",
            "evacuate",
            STORAGE,
            stories.Evacuation(),
            W1,
            {"away": {"out of service": {"w1"}, "cordoned": {"w1"}}, **BOTH},
        ),
        Scenario("resume", "resume", STORAGE, stories.EvacuatedWorker(), W1, BOTH),
        Scenario(
            "remove a worker",
            "remove",
            clusters.STORAGE_WITH_A_SPARE,
            stories.Story(),
            CONFIRMED_W1,
            {
                "disruptions": ["Reset w1"],
                "out of service": {"w1"},
                "nodes": ["cp1", "w2", "w3"],
                "longhorn nodes": ["w2", "w3"],
                "replicas": ["w2", "w3"],
            },
        ),
        Scenario(
            "remove a control plane with a replica",
            "remove",
            clusters.STORAGE_ON_CONTROLPLANES,
            stories.Story(),
            {"talos_nodes": "cp3", "talos_confirm": "cp3"},
            {
                "disruptions": ["Reset cp3"],
                "out of service": {"cp3"},
                "etcd": ["cp1", "cp2"],
                "nodes": ["cp1", "cp2", "w1", "w2"],
                "longhorn nodes": ["cp1", "cp2", "w1", "w2"],
                "replicas": ["cp1", "w1"],
            },
        ),
        reinstall("w1", STORAGE, is_wiped=False, marks=EXTENDED),
        reinstall("w1", STORAGE, is_wiped=True),
        reinstall("cp3", clusters.STORAGE_ON_CONTROLPLANES, is_wiped=False, marks=EXTENDED),
        reinstall("cp3", clusters.STORAGE_ON_CONTROLPLANES, is_wiped=True, marks=EXTENDED),
    ],
    "clusters": [
        first_site("build a cluster", clusters.PAIR_WITH_CILIUM, ["cp1"]),
        first_site("build a cluster with two control planes", clusters.TWO_CONTROLPLANES, ["cp1", "cp2"], EXTENDED),
        hand_over("hand Cilium over", clusters.PAIR_WITH_CILIUM),
        hand_over("hand Cilium over with two control planes", clusters.TWO_CONTROLPLANES, EXTENDED),
        first_sync("argocd"),
        first_sync("flux"),
        kube_proxy_switch("enabled", "replaced"),
        kube_proxy_switch("replaced", "enabled"),
        restore("restore", PAIR, ["cp1"]),
        restore("restore three control planes", clusters.THREE_CONTROLPLANES, ["cp1", "cp2", "cp3"], EXTENDED),
        Scenario("defragment a full etcd", "defrag", PAIR, FullEtcd(in_use=0.3), DOWNTIME, TAKES_WRITES, NO_QUORUM),
        Scenario(
            "give a full etcd a larger quota",
            "defrag",
            clusters.THREE_CONTROLPLANES,
            FullEtcd(in_use=1, new_quota=2**32),
            {"talos_allow": "no_drain"},
            {"disruptions": ["Reboot cp1", "Reboot cp2", "Reboot cp3"], **TAKES_WRITES},
            ("reboot-without-a-drain", "endpoint-down"),
            marks=EXTENDED,
        ),
        Scenario(
            "destroy",
            "destroy",
            STORAGE,
            stories.Destruction(),
            CONFIRMED,
            {
                "stages": {"maintenance"},
                "disruptions": ["Reset cp1", "Reset w1", "Reset w2"],
                "local journal": {"destroy": None},
            },
            (*WIPED, "volume-faulted"),
        ),
    ],
}
BY_NAME = {each.name: each for group in SCENARIOS.values() for each in group}


def parameters(group):
    return [pytest.param(each, id=each.name, marks=each.marks) for each in SCENARIOS[group]]
