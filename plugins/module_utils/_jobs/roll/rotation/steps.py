"""The order of a rotation. Each step ends on every node before the next begins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...._base.errors import Problem, name_some
from ...._base.versions import Minor
from ...._inventory.cluster import Node
from ...._talos.machine_config import Role
from .edits import ONLY_ON_CONTROLPLANES, Level, Levels

# From here on a node can hold two of the secrets below, and takes a new trustd token without a reboot.
OVERLAPS = Minor(1, 14)
SINGLE_BEFORE = ("aggregator_ca", "service_account", "secretbox")
RESTART_STATIC_PODS = {"kubernetes_ca", "bootstrap_token", *SINGLE_BEFORE}
RESTART_KUBELET = {"kubernetes_ca", "bootstrap_token"}
BOTH: tuple[Role, ...] = ("controlplane", "worker")

Way = Literal["live", "reboot", "at once", "switch", "rewrite", "restart pods", "forget"]


@dataclass(frozen=True)
class Step:
    name: str
    way: Way
    what: str
    levels: Levels = field(default_factory=dict)
    roles: tuple[Role, ...] = ()

    def nodes(self, among: Sequence[Node]) -> list[Node]:
        """Control planes first: a worker learns from them whom to trust."""
        return [node for role in self.roles for node in among if node.role == role]

    def describe(self, among: Sequence[Node]) -> str:
        if not (names := name_some([node.name for node in self.nodes(among)])):
            return f"{self.what}."
        if self.way == "reboot":
            return f"{self.what}: drains and reboots {names}, one at a time."
        pods = "controlplane" in self.roles and RESTART_STATIC_PODS & self.levels.keys()
        restarts = ["the control planes' static pods"] * bool(pods) + ["the kubelets"] * bool(
            RESTART_KUBELET & self.levels.keys()
        )
        return f"{self.what}: on {names}, restarting {' and '.join(restarts) or 'nothing'}."


def plan_steps(secrets: Collection[str], overlaps: bool) -> list[Step]:
    """`overlaps` says whether every node runs a version that can."""

    def chosen(*names: str) -> list[str]:
        return [name for name in names if name in secrets]

    def live(name: str, what: str, levels: Levels, roles: tuple[Role, ...] = ()) -> Iterator[Step]:
        roles = roles or (BOTH if levels.keys() - set(ONLY_ON_CONTROLPLANES) else ("controlplane",))
        if levels:
            yield Step(name, "live", f"{what} ({', '.join(levels)})", levels, roles)

    paired = chosen("talos_ca", "kubernetes_ca", *(SINGLE_BEFORE if overlaps else ()))
    swapped = [*chosen(*(() if overlaps else SINGLE_BEFORE)), *["bootstrap_token"] * ("tokens" in secrets)]
    steps = [
        *live("accept", "Accept the new secrets too", dict.fromkeys(paired, Level.ACCEPT)),
        Step("switch", "switch", "Make the new bundle the cluster's own"),
        *live("issue", "Use the new secrets", dict.fromkeys(paired, Level.ISSUE) | dict.fromkeys(swapped, Level.DROP)),
    ]
    if "kubernetes_ca" in secrets or "service_account" in swapped:
        steps.append(
            Step("restart pods", "restart pods", "Restart the agents and stateless pods that have lost the API")
        )
    if chosen("secretbox", "service_account"):
        work = {"secretbox": "Encrypt every Secret anew", "service_account": "Renew the tokens that Secrets hold"}
        steps.append(Step("rewrite", "rewrite", ". ".join(work[name] for name in chosen(*work))))
    token = {"trustd_token": Level.DROP} if "tokens" in secrets else {}
    if overlaps:
        steps += live("trustd", "Replace the token", token)
    purposes = ["Start every pod anew"] * bool(chosen("kubernetes_ca", "service_account"))
    if purposes := [*purposes, *["Replace the trustd token"] * bool(token and not overlaps)]:
        steps.append(Step("reboot", "reboot", ". ".join(purposes), {} if overlaps else token, BOTH))
    # A kubelet changes its certificate only when its own config drops the CA, which the API servers must still accept.
    steps += live(
        "rejoin", "Let the kubelets join anew", dict.fromkeys(chosen("kubernetes_ca"), Level.DROP), ("worker",)
    )
    drop = dict.fromkeys(paired, Level.DROP)
    steps += live("drop", "Drop the old secrets", drop, BOTH if "talos_ca" in secrets else ("controlplane",))
    if chosen("kubernetes_ca", "aggregator_ca", "tokens"):
        steps.append(Step("forget", "forget", "Delete what Kubernetes itself keeps of the old secrets"))
    # etcd reads whom it trusts only as it starts.
    passes = {Level.ACCEPT: "Accept the new etcd CA too", Level.ISSUE: "Use it", Level.DROP: "Drop the old etcd CA"}
    for level, what in passes.items() if "etcd_ca" in secrets else ():
        steps.append(Step(f"etcd {level.name.lower()}", "reboot", what, {"etcd_ca": level}, ("controlplane",)))
    if "discovery" in secrets:
        steps.append(Step("discovery", "at once", "Replace the discovery identity", {"discovery": Level.DROP}, BOTH))
    return steps


def impossibilities(overlaps: bool) -> dict[str, Problem]:
    cause = f"before Talos {OVERLAPS} an API server reads only one key, so a new one would make every Secret unreadable"
    return {} if overlaps else {"secretbox": Problem("secretbox", cause, f"Upgrade every node to {OVERLAPS} first.")}


def gaps(secrets: Collection[str], overlaps: bool, has_kubespan: bool) -> dict[str, str]:
    """What stops working for a while, by the secret that causes it."""
    found = {"kubernetes_ca": "a pod trusts only the CA that it started with, and is without the API until it restarts"}
    if not overlaps:
        before = f"before Talos {OVERLAPS} a node holds only one"
        found["aggregator_ca"] = (
            f"{before}, so aggregated APIs such as metrics may fail while the control planes change"
        )
        found["service_account"] = f"{before}, so every pod's token is refused until the pod restarts"
    if has_kubespan:
        found["discovery"] = "KubeSpan is cut between the nodes that have the new identity and those that have not"
    return {name: gap for name, gap in found.items() if name in secrets}
