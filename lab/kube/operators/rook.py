"""Ceph with three copies over hosts, and Rook's operator: its status, which goes stale without it, and its budgets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import clock
from lab.kube.longhorn.folders import Folders
from lab.kube.objects import Object, dig, labels_of, new, now, workload
from lab.kube.operators import rook_charts
from lab.kube.operators.base import Operator
from lab.kube.runtime import Runtime, node_name, until
from lab.seam import KubeError

USAGE = "HOST... [no-budgets] | from GITOPS_FOLDER"
NAMESPACE, OSD, MON, OPERATOR = "rook-ceph", "rook-ceph-osd", "rook-ceph-mon", "rook-ceph-operator"
DATA_FOLDER = "/var/lib/rook"
DOMAIN = "topology-location-host"
# A list of codes on the CephCluster, for warnings that linger.
WARNINGS = "lab.bronze.talos/warnings"
# From these releases on, Ceph knows a better cipher than `aes`, and warns as long as that one is in use.
_WARNS_OF_AES = {19: (19, 2, 6), 20: (20, 2, 4)}
_AES_WARNINGS = ("AUTH_INSECURE_CLIENT_KEY_TYPE", "AUTH_INSECURE_KEYS_ALLOWED", "AUTH_INSECURE_KEYS_CREATABLE")
# Upstream looks every 60 s, and a recovery takes what it takes.
_STATUS_INTERVAL, _RECOVERY, _SLOW_RECOVERY = 2.0, 3.0, 600.0
_SOON = 0.01
_KINDS = {kind: f"{kind.lower()}s" for kind in ("CephCluster", "CephBlockPool", "CephFilesystem", "CephObjectStore")}
_ON_CONTROLPLANES = [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]


@dataclass(frozen=True)
class _State:
    domains: set[str]
    down: set[str]
    # Those that lack data: they are down, or have not caught up.
    behind: set[str]
    monitors: int
    monitors_up: int

    @property
    def has_quorum(self) -> bool:
        return self.monitors_up * 2 > self.monitors

    @property
    def outage(self) -> str | None:
        """At worst, a copy that is being backfilled does not count towards the two that a pool needs."""
        if not self.has_quorum:
            return f"{self.monitors_up} of {self.monitors} monitors are up"
        return f"{', '.join(sorted(self.behind))} all lack data" if self.down and len(self.behind) > 1 else None


class Rook(Operator):
    api_version = "ceph.rook.io/v1"
    kinds = _KINDS

    def __init__(self, runtime: Runtime, folders: Folders | None = None) -> None:
        super().__init__(runtime)
        self._folders = folders or Folders()
        # The monitors that have had a store.
        self._stores: set[str] = set()
        self._checked = 0.0
        self._draining: str | None = None
        self._is_available = False
        # Rook's mutes are sticky: they last until a policy says `unmute`.
        self._mutes: set[str] = set()
        # By Node, the OSDs that were prepared on its disks.
        self._prepared: dict[str, set[str]] = {}

    async def install(self, arguments: Sequence[str]) -> None:
        if len(arguments) == 2 and arguments[0] == "from":
            version, values = rook_charts.read_release(Path(arguments[1]))
            spec = rook_charts.cluster_spec(version, values)
            nodes, osds_per_node = self._prepare_osds(spec), 1
        elif nodes := [self.node_of(each) for each in arguments if each != "no-budgets"]:
            version, osds_per_node = "1.20.1", 2
            budgets = {"disruptionManagement": {"managePodBudgets": "no-budgets" not in arguments}}
            spec = rook_charts.cluster_spec(version, {"cephClusterSpec": budgets})
        else:
            raise KubeError(f"it takes {USAGE}")
        await self.define()
        for each in _objects(version, spec, nodes, osds_per_node):
            await self.runtime.api.apply(each)

        async def has_settled() -> bool:
            return any(self._has_settled(each) for each in self.owners)

        await until("Ceph's health", has_settled, 120)

    def _prepare_osds(self, spec: Object) -> list[str]:
        """Return the nodes that have an OSD on one of the devices that the CephCluster names."""
        devices = [each["name"] for each in dig(spec, "storage", "devices", default=[])]
        for host in self.runtime.hosts:
            if host.up and any(host.prepare_osd(device) for device in devices):
                self._prepared[node_name(host)] = set(host.osds)
        if not self._prepared:
            raise KubeError("Rook made no OSD: each device is missing, or belongs to a different Ceph cluster")
        return sorted(self._prepared)

    def _has_settled(self, owner: Object) -> bool:
        status = dig(owner, "status", "ceph", default={})
        codes = set(status.get("details", ()))
        health = "HEALTH_WARN" if codes - self._mutes else "HEALTH_OK"
        return codes <= set(_AES_WARNINGS) and status.get("health") == health

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        """Its own status tells it nothing new, and it reads the CephCluster again at its next check."""
        if not (old and new and new["kind"] == "CephCluster"):
            self.wake()

    async def reconcile(self, owner: Object) -> None:
        pods = [pod for pod in self.runtime.pods if pod["metadata"]["namespace"] == NAMESPACE]
        self._fill_folders(pods)
        if not (state := self._state(pods)).domains:
            return
        if state.outage and self._is_available:
            self.runtime.harm("Ceph unavailable", "", state.outage)
        self._is_available = not state.outage and (self._is_available or not state.behind)
        has_operator = any(labels_of(pod)["app"] == OPERATOR and self.uptime(pod) is not None for pod in pods)
        if has_operator and clock.monotonic() - self._checked >= _STATUS_INTERVAL:
            self._checked = clock.monotonic()
            if dig(owner, "spec", "disruptionManagement", "managePodBudgets") and state.has_quorum:
                await self._manage_budgets(owner, state)
            await self.owners.set_status(owner, {"ceph": _status(owner, state, self._mutes)})
            if state.has_quorum:
                self._apply_mutes(owner)
        self.wake(
            max(self._checked + _STATUS_INTERVAL - clock.monotonic(), _SOON) if has_operator else _STATUS_INTERVAL
        )

    def uptime(self, pod: Object | None) -> float | None:
        """An OSD's pod activates the OSD that its Deployment names, from whichever disk has it, or does not start."""
        host = self.host_of(pod) if pod and labels_of(pod)["app"] == OSD else None
        if host and not self._prepared.get(node_name(host), set()) <= set(host.osds):
            return None
        return super().uptime(pod)

    def _fill_folders(self, pods: Sequence[Object]) -> None:
        """Each daemon's init container makes its folder on EPHEMERAL. A monitor's store starts empty."""
        running = [(pod, host) for pod in pods if self.uptime(pod) is not None and (host := self.host_of(pod))]
        for pod, host in running:
            app, name = labels_of(pod)["app"], labels_of(pod).get("ceph_daemon_id", "")
            if app == OSD:
                self._folders.create(host, f"{DATA_FOLDER}/{NAMESPACE}/osd-{name}/keyring", b"")
            if app != MON:
                continue
            is_empty = self._folders.create(host, f"{DATA_FOLDER}/mon-{name}/data/store.db")
            if is_empty and self._stores == {name}:
                self.runtime.harm("Ceph's maps lost", host.name, "no other monitor has a store to copy")
            self._stores.add(name)

    def _apply_mutes(self, owner: Object) -> None:
        """Rook does this after it has copied the status, so a new mute shows only at the next check."""
        for code, entry in dig(owner, "spec", "healthCheck", "muteHealthWarning", default={}).items():
            if entry["policy"] == "mute":
                self._mutes.add(code)
            else:
                self._mutes.discard(code)

    def _state(self, pods: Sequence[Object]) -> _State:
        """A daemon is known by its pods, since its Deployment always has one."""
        osds, monitors = (
            {
                (labels_of(pod).get(DOMAIN, ""), labels_of(pod)["ceph_daemon_id"])
                for pod in pods
                if labels_of(pod)["app"] == app
            }
            for app in (OSD, MON)
        )
        running = {labels_of(pod).get("ceph_daemon_id"): pod for pod in pods if self.uptime(pod) is not None}
        down = {domain for domain, name in osds if name not in running}
        behind = {domain for domain, name in osds if name in running and self._is_recovering(running[name])}
        monitors_up = sum(name in running for _, name in monitors)
        return _State({domain for domain, _ in osds}, down, down | behind, len(monitors), monitors_up)

    def _is_recovering(self, pod: Object) -> bool:
        host = self.host_of(pod)
        needed = _SLOW_RECOVERY if host and "slow-rebuild" in host.faults else _RECOVERY
        return (self.uptime(pod) or 0) < needed

    async def _manage_budgets(self, owner: Object, state: _State) -> None:
        draining = "" if not state.behind else self._draining or min(state.down, default="")
        if draining != self._draining:
            data = {"draining-failure-domain": draining}
            await self.runtime.api.apply(new("v1", "ConfigMap", "rook-ceph-pdbstatemap", NAMESPACE, data=data))
            self._draining = draining
        wanted = {f"{OSD}-host-{each}": _budget(0, {DOMAIN: each}) for each in state.domains - {draining}}
        wanted = wanted if draining else {OSD: _budget(1, {"app": OSD})}
        if state.monitors > 2:
            wanted[f"{MON}-pdb"] = _budget(max(0, 1 - state.monitors + state.monitors_up), {"app": MON})
        await self.keep_budgets(owner, wanted)


def _budget(unavailable: int, labels: Object) -> Object:
    return {"maxUnavailable": unavailable, "selector": {"matchLabels": labels}}


def _status(owner: Object, state: _State, mutes: set[str]) -> Object:
    """A muted check does not count towards the overall health. Rook lists it all the same, and drops its flag."""
    lingering = dig(owner, "metadata", "annotations", WARNINGS, default="").split()
    raised = {
        "OSD_DOWN": state.down,
        "OSD_HOST_DOWN": state.down,
        "PG_DEGRADED": state.behind,
        "PG_AVAILABILITY": state.outage,
        "MON_DOWN": state.monitors_up < state.monitors,
        **dict.fromkeys(_AES_WARNINGS, _warns_of_aes(owner["spec"])),
    }
    codes = [*(code for code, holds in raised.items() if holds), *lingering] if state.has_quorum else ["error"]
    severity = "HEALTH_WARN" if state.has_quorum else "HEALTH_ERR"
    health = severity if set(codes) - mutes else "HEALTH_OK"
    details = {code: {"severity": severity, "message": code.lower().replace("_", " ")} for code in codes}
    return {"health": health, "lastChecked": now(), **({"details": details} if details else {})}


def _warns_of_aes(spec: Object) -> bool:
    version = tuple(map(int, spec["cephVersion"]["image"].rpartition(":v")[2].split(".")))
    uses_aes = dig(spec, "security", "cephx", "csi", "keyType") == "aes"
    return uses_aes and version >= _WARNS_OF_AES.get(version[0], (21,))


def _objects(version: str, cluster: Object, nodes: Sequence[str], osds_per_node: int) -> Iterator[Object]:
    ceph = [{"name": "ceph", "image": cluster["cephVersion"]["image"]}]

    def deployment(name: str, labels: dict[str, str], **pod: object) -> Object:
        spec = {"containers": ceph, "tolerations": _ON_CONTROLPLANES, **pod}
        return workload("Deployment", name, NAMESPACE, labels, spec, strategy={"type": "Recreate"})

    yield new("v1", "Namespace", NAMESPACE)
    yield new("v1", "ServiceAccount", "default", NAMESPACE)
    containers = [{"name": OPERATOR, "image": f"docker.io/rook/ceph:v{version}"}]
    operator = deployment(OPERATOR, {"app": OPERATOR}, containers=containers)
    # The chart gives the label `app` only to the pods.
    operator["metadata"]["labels"] = {"operator": "rook", "helm.sh/chart": f"rook-ceph-v{version}"}
    yield operator
    daemons: list[tuple[str, str, str, Object]] = [
        (MON, name, node, {}) for name, node in zip("abc", nodes, strict=False)
    ]
    daemons += [
        (OSD, str(number), node, {DOMAIN: node}) for number, node in enumerate(sorted([*nodes] * osds_per_node))
    ]
    for app, name, node, labels in daemons:
        pin = {"kubernetes.io/hostname": node}
        daemon = deployment(f"{app}-{name}", {"app": app, "ceph_daemon_id": name, **labels}, nodeSelector=pin)
        daemon["metadata"]["labels"] = {**daemon["metadata"]["labels"], "rook-version": f"v{version}"}
        yield daemon
    pool = {"failureDomain": "host", "replicated": {"size": 3}}
    yield new(Rook.api_version, "CephBlockPool", "ceph-blockpool", NAMESPACE, spec=pool)
    yield new(Rook.api_version, "CephCluster", NAMESPACE, NAMESPACE, spec=cluster)
