"""The passes of a rotation, in order. Each ends on every node before the next begins."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..._base.errors import Problem, name_some
from ..._base.versions import Minor
from ..._inventory.cluster import Node
from ..._talos.machine_config import Role
from .edits import ONLY_ON_CONTROLPLANES, Level, Levels

# From this version on, a node can hold two of the secrets below, and takes a new trustd token without a reboot.
OVERLAPS = Minor(1, 14)
SINGLE_BEFORE = ("aggregator_ca", "service_account", "secretbox")
RESTART_STATIC_PODS = {"kubernetes_ca", "bootstrap_token", *SINGLE_BEFORE}
RESTART_KUBELET = {"kubernetes_ca", "bootstrap_token"}
BOTH: tuple[Role, ...] = ("controlplane", "worker")
CONTROLPLANES = BOTH[:1]
# Each is a reboot, since etcd reads whom it trusts only as it starts.
ETCD_PASSES = {
    Level.ACCEPT: "Accept the new etcd CA too",
    Level.ISSUE: "Use the new etcd CA",
    Level.DROP: "Drop the old etcd CA",
}

Way = Literal["live", "reboot", "at once", "switch", "rewrite", "restart pods", "forget", "disconnect"]


@dataclass(frozen=True)
class Pass:
    name: str
    way: Way
    what: str
    levels: Levels = field(default_factory=dict)
    roles: tuple[Role, ...] = ()

    @property
    def restarts_api_servers(self) -> bool:
        return self.way == "live" and "controlplane" in self.roles and bool(RESTART_STATIC_PODS & set(self.levels))

    def nodes(self, among: Sequence[Node]) -> list[Node]:
        """Return the pass's nodes. Control planes come first, since a worker learns from them whom to trust."""
        return [node for role in self.roles for node in among if node.role == role]

    def describe(self, among: Sequence[Node]) -> str:
        if not (names := name_some([node.name for node in self.nodes(among)])):
            return f"{self.what}."
        if self.way == "reboot":
            return f"{self.what}: drains and reboots {names} in waves."
        if self.way == "disconnect":
            return f"{self.what}: restarts apid on {names}."
        restarts = {
            "the control planes' static pods": self.restarts_api_servers,
            "the kubelets": RESTART_KUBELET & set(self.levels),
        }
        return f"{self.what}: on {names}, restarting {' and '.join(_those_needed(restarts)) or 'nothing'}."


def plan_steps(secrets: Collection[str], overlaps: bool) -> list[Pass]:
    """`overlaps` is true if every node can hold the old and the new secret at once."""
    singles = [name for name in SINGLE_BEFORE if name in secrets]
    paired = [name for name in ("talos_ca", "kubernetes_ca") if name in secrets] + (singles if overlaps else [])
    swapped = ([] if overlaps else singles) + (["bootstrap_token"] if "tokens" in secrets else [])
    passes = [
        # A firewall that was just closed keeps open connections, and these could read the new secrets.
        *_disconnect("disconnect first", secrets),
        *_live("accept", "Accept the new secrets too", _at(Level.ACCEPT, paired)),
        Pass("switch", "switch", "Make the new bundle the cluster's own"),
        *_live("issue", "Use the new secrets", _at(Level.ISSUE, paired) | _at(Level.DROP, swapped)),
        *_renewals(secrets, overlaps),
    ]
    if "kubernetes_ca" in secrets:
        # A kubelet changes its certificate only when its own config drops the CA. Until then it needs the old one.
        passes += _live("rejoin", "Let the kubelets join anew", {"kubernetes_ca": Level.DROP}, ("worker",))
    droppers = BOTH if "talos_ca" in secrets else CONTROLPLANES
    passes += _live("drop", "Drop the old secrets", _at(Level.DROP, paired), droppers)
    passes += _disconnect("disconnect", secrets)
    if {"kubernetes_ca", "aggregator_ca", "tokens"}.intersection(secrets):
        passes.append(Pass("forget", "forget", "Delete what Kubernetes itself keeps of the old secrets"))
    if "etcd_ca" in secrets:
        for level, what in ETCD_PASSES.items():
            passes.append(Pass(f"etcd {level.name.lower()}", "reboot", what, {"etcd_ca": level}, CONTROLPLANES))
    if "discovery" in secrets:
        passes.append(Pass("discovery", "at once", "Replace the discovery identity", {"discovery": Level.DROP}, BOTH))
    return passes


def _renewals(secrets: Collection[str], overlaps: bool) -> Iterator[Pass]:
    """Yield the passes that renew what was made with the old secrets, while those are still accepted."""
    has_ca, has_key = "kubernetes_ca" in secrets, "service_account" in secrets
    if has_ca or (has_key and not overlaps):
        yield Pass("restart pods", "restart pods", "Restart the agents and stateless pods that have lost the API")
    rewrites = {"Encrypt every Secret anew": "secretbox" in secrets, "Renew the tokens that Secrets hold": has_key}
    if work := _those_needed(rewrites):
        yield Pass("rewrite", "rewrite", ". ".join(work))
    token = {"trustd_token": Level.DROP} if "tokens" in secrets else {}
    if overlaps:
        yield from _live("trustd", "Replace the token", token)
    at_boot = {} if overlaps else token
    if work := _those_needed({"Start every pod anew": has_ca or has_key, "Replace the trustd token": at_boot}):
        yield Pass("reboot", "reboot", ". ".join(work), at_boot, BOTH)


def _disconnect(name: str, secrets: Collection[str]) -> Iterator[Pass]:
    """Talos checks a client certificate only when a connection opens."""
    if "talos_ca" in secrets:
        yield Pass(name, "disconnect", "End the open connections to the Talos API", roles=BOTH)


def _live(name: str, what: str, levels: Levels, roles: tuple[Role, ...] = ()) -> Iterator[Pass]:
    if levels:
        concerned = BOTH if levels.keys() - set(ONLY_ON_CONTROLPLANES) else CONTROLPLANES
        yield Pass(name, "live", f"{what} ({', '.join(levels)})", levels, roles or concerned)


def _at(level: Level, parts: list[str]) -> dict[str, Level]:
    return dict.fromkeys(parts, level)


def _those_needed(work: Mapping[str, object]) -> list[str]:
    return [what for what, is_needed in work.items() if is_needed]


def impossibilities(overlaps: bool) -> dict[str, Problem]:
    cause = f"before Talos {OVERLAPS} an API server reads only one key, so a new one would make every Secret unreadable"
    return {} if overlaps else {"secretbox": Problem("secretbox", cause, f"Upgrade every node to {OVERLAPS} first.")}


def gaps(secrets: Collection[str], overlaps: bool, has_kubespan: bool) -> dict[str, str]:
    """Return what stops working for a while, by the secret that causes it."""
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
