"""Every machine's kubelet: one reconciliation per Node, run whenever the Node, its pods or its machine change."""

from contextlib import suppress

from lab import clock
from lab.kube.api import ApiError
from lab.kube.config import Config
from lab.kube.csi import CsiVolumes
from lab.kube.kubelet import node as nodes
from lab.kube.kubelet import pod as pods
from lab.kube.kubelet.lag import Lag
from lab.kube.kubelet.network import Network
from lab.kube.kubelet.serving import ServingCertificates
from lab.kube.longhorn.folders import Folders
from lab.kube.objects import Object, annotations_of, dig, is_finished, is_ready, is_terminating, name_of, new, now
from lab.kube.runtime import Runtime, node_name
from lab.kube.servers import Servers
from lab.seam import Host

_CRASH_BACKOFF = 2.0
_HEARTBEAT = 1.0
# Upstream renews a Node's Lease every ten seconds. After a machine has changed, the lab does it faster for a while.
_LEASE_INTERVAL, _FAST_RENEWALS = 10.0, 10


class Kubelets:
    def __init__(self, runtime: Runtime, servers: Servers, folders: Folders, volumes: CsiVolumes) -> None:
        self.drained_in_boot: dict[str, str] = {}
        self._runtime = runtime
        self._serving = ServingCertificates(runtime, servers, folders)
        self._volumes = volumes
        self._lag = Lag()
        self._network = Network(runtime)
        self._static_pods = pods.StaticPods()
        self._runs: dict[str, pods.Run] = {}
        self._node_of_host: dict[str, str] = {}
        # By Node: the start of the kubelet that has last posted its status.
        self._reporters: dict[str, tuple[str, float]] = {}
        self._first_authority, self._beats = servers.authority.pem.decode(), False
        self._queue = runtime.queue(self._reconcile, workers=8)
        self._renewals, self._fast_renewals = runtime.queue(self._renew_leases), 0
        runtime.nodes.listeners.append(self._node_changed)
        runtime.pods.listeners.append(self._pod_changed)
        runtime.daemon_sets.listeners.append(self._daemon_set_changed)

    def host_changed(self, host: Host) -> None:
        self._lag.host_changed(host)
        self._serving.host_changed(host)
        if former := self._node_of_host.get(host.name):
            self._queue.add(former)
        if host.up:
            self._node_of_host[host.name] = node_name(host)
            self._queue.add(node_name(host))
            if not self._beats and Config(host.documents).secrets.kubernetes.accepted != (self._first_authority,):
                self._beats = True
        if self._beats:
            self._fast_renewals = _FAST_RENEWALS
            self._renewals.add_later("", _HEARTBEAT)

    def containers(self, host: Host) -> list[tuple[Object, Object]]:
        """Return each pod that was started in this boot of the machine, with the status of each of its containers."""
        found = []
        for pod in self._runtime.pods.under(node_name(host)):
            run = self._runs.get(pod["metadata"]["uid"])
            if run and run.boot_id == host.boot_id:
                found += [(pod, each) for each in pods.status(pod, host, run)["containerStatuses"]]
        return found

    async def _renew_leases(self, _key: str) -> None:
        """Only once there is a second CA, when a heartbeat tells who still gets in. Other labs are spared the load."""
        self._fast_renewals -= 1
        self._renewals.add_later("", _HEARTBEAT if self._fast_renewals > 0 else _LEASE_INTERVAL)
        for name in filter(self._runtime.running_host, map(name_of, self._runtime.nodes)):
            spec = {"holderIdentity": name, "renewTime": f"{clock.now():%Y-%m-%dT%H:%M:%S.%fZ}"}
            with suppress(ApiError):
                await self._runtime.api.apply(
                    new("coordination.k8s.io/v1", "Lease", name, "kube-node-lease", spec=spec), "kubelet"
                )

    def _node_changed(self, old: Object | None, node: Object | None) -> None:
        name = name_of(node or old or {})
        if not node:
            self._network.forget(name)
        self._queue.add(name)

    def _pod_changed(self, old: Object | None, pod: Object | None) -> None:
        if old and not pod:
            self._runs.pop(old["metadata"]["uid"], None)
        if name := dig(pod or old, "spec", "nodeName"):
            self._queue.add(name)

    def _daemon_set_changed(self, _old: Object | None, daemon_set: Object | None) -> None:
        if not daemon_set:
            for node in self._runtime.nodes:
                self._queue.add(name_of(node))

    async def _reconcile(self, name: str) -> None:
        runtime = self._runtime
        for cache in (runtime.nodes, runtime.pods, runtime.daemon_sets):
            await cache.filled.wait()
        host = runtime.running_host(name)
        node = runtime.nodes.get(name)
        machine = host or next((each for each in runtime.hosts if node_name(each) == name), None)
        if machine and (seconds := self._lag.of_node(machine)):
            self._queue.add_later(name, seconds)
        elif host:
            node = node or await runtime.nodes.create(nodes.registration(host))
            await self._run_pods(host, name)
            await self._report(name, host)
            await self._mirror_static_pods(host, node)
            await self._serving.request(host)
        elif node:
            await self._report(name, None)
            for pod in filter(is_ready, runtime.pods.under(name)):
                await runtime.pods.set_status(pod, pods.unreachable_status(pod))
        else:
            for pod in runtime.pods.under(name):
                await runtime.pods.delete(pod)

    async def _report(self, name: str, host: Host | None) -> None:
        cache = self._runtime.nodes
        if not (node := cache.get(name)):
            return
        status = nodes.status(node, host, bool(host and self._network.is_up(host)))
        if _without_heartbeats(status) != _without_heartbeats(node["status"]):
            node = await cache.set_status(node, status)
        if host:
            node = await self._post_first_heartbeat(node, host)

        changes = nodes.talos_changes(node, host) if host else {"metadata": {}, "spec": {}}
        cordoned = bool(node["spec"].get("unschedulable"))
        if host and nodes.CORDONED_BY_TALOS in annotations_of(node) and self.drained_in_boot.get(name) != host.boot_id:
            changes["metadata"]["annotations"][nodes.CORDONED_BY_TALOS] = changes["spec"]["unschedulable"] = None
            cordoned = False
        taints = changes["spec"].get("taints", node["spec"].get("taints", []))
        changes["spec"]["taints"] = nodes.with_lifecycle_taints(taints, node, cordoned) or None
        if _alters(node, changes):
            await cache.patch(node, changes)

    async def _post_first_heartbeat(self, node: Object, host: Host) -> Object:
        """A kubelet that has just started posts its status even if nothing else in it has changed."""
        name, start = name_of(node), (host.boot_id, host.kubelet_started)
        if self._reporters.get(name) == start:
            return node
        ready, *others = node["status"]["conditions"]
        if ready.get("lastHeartbeatTime") == (moment := now()):
            # The time has whole seconds, and no real kubelet restarts within one.
            self._queue.add_later(name, _HEARTBEAT)
            return node
        status = {**node["status"], "conditions": [{**ready, "lastHeartbeatTime": moment}, *others]}
        node = await self._runtime.nodes.set_status(node, status)
        self._reporters[name] = start
        return node

    async def _run_pods(self, host: Host, name: str) -> None:
        cache = self._runtime.pods
        live = [pod for pod in cache.under(name) if not is_terminating(pod) and not is_finished(pod)]
        for pod in sorted(live, key=_start_order):
            await self._start(host, pod)
        self._network.observe(host, live)
        if seconds := self._lag.of_pods(host):
            self._queue.add_later(name, seconds)
            return
        for pod in cache.under(name):
            if is_terminating(pod):
                if seconds := self._volumes.unmount_delay(pod):
                    self._queue.add_later(name, seconds)
                elif pod["metadata"].get("deletionGracePeriodSeconds"):
                    await cache.delete(pod)
            elif not is_finished(pod):
                await self._report_pod(host, pod)

    async def _start(self, host: Host, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        run = self._runs.get(uid)
        if run and run.boot_id == host.boot_id and not run.crash:
            return
        if pod["spec"].get("hostNetwork") or self._network.is_up(host):
            restarts = run.restarts + (run.boot_id != host.boot_id) if run else 0
            self._runs[uid] = pods.Run(host.boot_id, now(), restarts, await self._network.start(host, pod))
            if self._runs[uid].crash:
                self._queue.add_later(node_name(host), _CRASH_BACKOFF)

    async def _report_pod(self, host: Host, pod: Object) -> None:
        run = self._runs.get(pod["metadata"]["uid"])
        if run and run.boot_id != host.boot_id:
            run = None
        if not run and (pod["spec"].get("hostNetwork") or self._network.is_up(host)):
            self._queue.add(node_name(host))
            return
        status = pods.status(pod, host, run)
        if pods.summary(status) != pods.summary(pod["status"]):
            await self._runtime.pods.set_status(pod, status)

    async def _mirror_static_pods(self, host: Host, node: Object) -> None:
        cache = self._runtime.pods
        for wanted in self._static_pods.mirrors(host, node):
            live = cache.get(name_of(wanted), "kube-system")
            if not live:
                await cache.create(wanted)
            elif pods.mirror_identity(live) != pods.mirror_identity(wanted):
                await cache.delete(live)


def _start_order(pod: Object) -> tuple[bool, bool]:
    """kube-proxy, then the other host-network pods: each may be what the next one needs."""
    return not name_of(pod).startswith("kube-proxy"), not pod["spec"].get("hostNetwork")


def _without_heartbeats(status: Object) -> Object:
    return status | {"conditions": [each | {"lastHeartbeatTime": None} for each in status.get("conditions", [])]}


def _alters(live: Object, patch: Object) -> bool:
    return any(
        _alters(live.get(key) or {}, value) if isinstance(value, dict) else live.get(key) != value
        for key, value in patch.items()
    )
