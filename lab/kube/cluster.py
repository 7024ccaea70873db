"""The Kubernetes half of the lab, as `lab.seam` describes it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lab.kube import csi, drain
from lab.kube.api import Api, ApiError
from lab.kube.argocd.controller import ArgoCD, announce_push
from lab.kube.argocd.real import RealArgoCD
from lab.kube.cilium import Operator
from lab.kube.config import Config
from lab.kube.elections import Elections
from lab.kube.etcd import ALARM_FAULTS, Database
from lab.kube.flux.controller import Flux
from lab.kube.flux.kustomize import Kustomizations
from lab.kube.flux.real import RealFlux
from lab.kube.kubelet.kubelets import Kubelets
from lab.kube.longhorn import provision
from lab.kube.longhorn.folders import Folders
from lab.kube.longhorn.manager import Longhorn
from lab.kube.manifests import render as manifests
from lab.kube.manifests.controller import ManifestController
from lab.kube.memory.cli import helm
from lab.kube.memory.cli.kubectl import kubectl
from lab.kube.memory.servers import MemoryServers
from lab.kube.memory.sources import LocalSources
from lab.kube.objects import Object, is_ready, name_of
from lab.kube.operators import cloudnativepg, kubevirt, rook
from lab.kube.pki import write_private
from lab.kube.real_controller import RealController
from lab.kube.real_servers import RealServers
from lab.kube.render import Sources
from lab.kube.runtime import Runtime, node_name
from lab.kube.servers import PORT, Servers
from lab.kube.trust import Secrets, Trust
from lab.seam import Document, Harm, Host, KubeError, OnWrite

COMMANDS = {
    "argocd-pause": "",
    "argocd-resume": "",
    "flux-pause": "",
    "flux-resume": "",
    "rook-install": rook.USAGE,
    "cnpg-database": cloudnativepg.USAGE,
    "kubevirt-machine": kubevirt.USAGE,
    "csi-volume": csi.USAGE,
    "longhorn-install": "[SETTING=VALUE]...",
    "longhorn-volume": provision.USAGE,
    "longhorn-api": "up|down",
    "etcd-size": "BYTES BYTES_IN_USE",
}


@dataclass
class _Running:
    servers: Servers
    runtime: Runtime
    kubelets: Kubelets
    volumes: csi.CsiVolumes
    manifests: ManifestController
    gitops: Mapping[str, ArgoCD | Flux | RealController]
    kustomizations: Kustomizations
    longhorn: Longhorn
    rook: rook.Rook
    databases: cloudnativepg.CloudNativePg
    virtual_machines: kubevirt.KubeVirt


class KubernetesCluster:
    port = PORT

    def __init__(
        self,
        directory: Path,
        address: str,
        hosts: Iterable[Host],
        harm: Harm,
        on_write: OnWrite | None = None,
        in_memory: bool = False,
    ) -> None:
        self.address = address
        self.real_gitops = ""
        self.folders = Folders()
        self.locate: Callable[[str], Path | None] = lambda _url: None
        self.git_stand_in = ""
        self._in_memory = in_memory
        self._directory = directory.resolve()
        self._hosts = hosts
        self._harm = harm
        self._on_write = on_write
        self._running: _Running | None = None
        self._cleanup = AsyncExitStack()

    async def start(self, config_documents: Sequence[Document], snapshot: bytes | None = None) -> None:
        await self.stop()
        try:
            await self._start(Config(config_documents), snapshot)
        except BaseException:
            await self.stop()
            raise
        for host in self._hosts:
            self.host_changed(host)

    async def _start(self, config: Config, snapshot: bytes | None) -> None:
        kind = MemoryServers if self._in_memory else RealServers
        servers = kind(self._directory, self.address, config, self._on_write)
        self._cleanup.push_async_callback(servers.stop)
        names = [name for host in self._hosts for name in _serving_names(host)]
        await servers.start([*names, *config.cluster("apiServer", "certSANs", default=[])], snapshot)
        write_private(self._directory / "kubeconfig", servers.kubeconfig("admin"))
        runtime = Runtime(servers.api, self._hosts, self._harm)
        self._cleanup.push_async_callback(runtime.close)
        volumes = csi.CsiVolumes(runtime)
        kubelets = Kubelets(runtime, servers, self.folders, volumes)
        Operator(runtime)
        Elections(runtime, servers)
        sources = self._sources(servers)
        for_real = runtime, servers.home, self.address, self._directory / "kubeconfig", self._cleanup
        gitops: Mapping[str, ArgoCD | Flux | RealController] = {
            "argocd": RealArgoCD(*for_real) if self.real_gitops == "argocd" else ArgoCD(runtime, sources),
            "flux": RealFlux(*for_real) if self.real_gitops == "flux" else Flux(runtime, sources),
        }
        git = Kustomizations(runtime, sources, self.real_gitops == "flux")
        longhorn = Longhorn(runtime, servers, self.folders)
        operators = (
            longhorn,
            rook.Rook(runtime, self.folders),
            cloudnativepg.CloudNativePg(runtime, servers),
            kubevirt.KubeVirt(runtime),
        )
        for operator in operators:
            await operator.resume()
        talos = ManifestController(runtime)
        self._running = _Running(servers, runtime, kubelets, volumes, talos, gitops, git, *operators)

    def _sources(self, servers: Servers) -> Sources:
        if self._in_memory:
            return LocalSources(servers.home, self.locate)
        return Sources(servers.home, self.git_stand_in)

    async def restart(self, secrets: Secrets, etcd_trust: Trust) -> None:
        running = self._started()
        await running.servers.restart(secrets, etcd_trust)
        write_private(self._directory / "kubeconfig", running.servers.kubeconfig("admin"))

    async def watch_readiness(self, report: Callable[[str, bool], None]) -> None:
        def changed(old: Object | None, node: Object | None) -> None:
            if is_ready(old) != is_ready(node):
                report(name_of(node or old or {}), is_ready(node))

        nodes = self._started().runtime.nodes
        nodes.listeners.append(changed)
        try:
            for node in nodes:
                changed(None, node)
            await asyncio.Event().wait()
        finally:
            nodes.listeners.remove(changed)

    async def serve(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, certificate: bytes | None
    ) -> tuple[int, dict[str, str], bytes]:
        return self._memory().api_server.serve(method, url, headers, body, certificate)

    @property
    def serving_certificate(self) -> bytes:
        return self._memory().serving_certificate

    async def kubectl(self, arguments: Sequence[str], stdin: str | None = None) -> tuple[int, str, str]:
        if not self._running:
            return 1, "", "The connection to the server was refused\n"
        return await kubectl(self._memory().api_server, arguments, stdin)

    async def helm_install(
        self, chart: Path, release: str, namespace: str, values_files: Sequence[Path] = (), take_ownership: bool = False
    ) -> None:
        servers = self._memory()
        await helm.install(
            servers.api_server, self._sources(servers), chart, release, namespace, values_files, take_ownership
        )

    async def accepts_token(self, token: str) -> bool:
        return self._running is not None and await self._running.servers.accepts_token(token)

    async def stop_controllers(self) -> Api:
        """Stop the kubelets and controllers of a lab in memory, and return the API, which keeps answering."""
        await self._started().runtime.close()
        await self._memory().stop()
        return self._memory().api

    async def stop(self) -> None:
        self._running = None
        await self._cleanup.aclose()

    def host_changed(self, host: Host) -> None:
        if running := self._running:
            running.servers.certify(_serving_names(host))
            if host.role == "controlplane":
                self._follow_members(running.servers)
            running.kubelets.host_changed(host)
            running.manifests.host_changed(host)
            running.longhorn.wake(0)
            running.rook.wake()
            running.databases.wake()
            running.virtual_machines.wake()

    def _follow_members(self, servers: Servers) -> None:
        """Each member checks every write against its own quota, so the smallest one decides. A negative one is none."""
        quotas = [host.etcd.quota for host in self._hosts if host.etcd and host.etcd.running]
        limits = [quota for quota in quotas if quota >= 0]
        alarms = (kind for fault, kind in ALARM_FAULTS.items() if any(fault in host.faults for host in self._hosts))
        servers.follow_members(min(limits or quotas, default=servers.quota), frozenset(alarms))

    async def database(self) -> Database | None:
        return await self._running.servers.database() if self._running else None

    async def defragment(self) -> None:
        await self._started().servers.defragment()

    async def disarm(self) -> None:
        await self._started().servers.disarm()

    async def snapshot(self) -> bytes:
        return await self._started().servers.snapshot()

    def database_file(self) -> bytes:
        return self._started().servers.database_file()

    async def drain(self, host: Host) -> None:
        running = self._started()
        running.kubelets.drained_in_boot[node_name(host)] = host.boot_id
        await drain.drain(running.runtime, host)

    async def before_power_off(self, host: Host, for_good: bool = False) -> None:
        if self._running:
            with suppress(ApiError):
                await drain.report_workloads_left(self._running.runtime, host, for_good)

    def containers(self, host: Host) -> list[tuple[Object, Object]]:
        return self._running.kubelets.containers(host) if self._running else []

    def manifests(self, host: Host) -> dict[str, list[Object]]:
        return manifests.render(host)

    async def add_volume(self, name: str, hosts: Sequence[str | Host]) -> None:
        await self.command("longhorn-volume", [name, *(each if isinstance(each, str) else each.name for each in hosts)])

    async def announce_push(self) -> None:
        if self._running:
            self._running.kustomizations.announce_push()
            await announce_push(self._running.runtime.api)

    async def command(self, name: str, args: Sequence[str]) -> str:
        match name:
            case "argocd-pause" | "argocd-resume" | "flux-pause" | "flux-resume":
                self._started().gitops[name.partition("-")[0]].pause(name.endswith("-pause"))
            case "rook-install":
                await self._started().rook.install(args)
            case "cnpg-database":
                await self._started().databases.add(args)
            case "kubevirt-machine":
                await self._started().virtual_machines.add(args)
            case "csi-volume":
                await self._started().volumes.add(args)
            case "longhorn-install":
                await self._started().longhorn.install(args)
            case "longhorn-volume":
                await self._started().longhorn.add_volume(args)
            case "longhorn-api":
                await self._started().longhorn.set_api(args)
            case "etcd-size":
                self._memory().resize(*map(int, args))
            case _:
                known = "".join(f"\n  {command} {usage}".rstrip() for command, usage in COMMANDS.items())
                raise KubeError(f"there is no command {name}; the commands are:{known}")
        return ""

    def _memory(self) -> MemoryServers:
        servers = self._started().servers
        if not isinstance(servers, MemoryServers):
            raise KubeError("this cluster has real servers, which answer on their own port")
        return servers

    def _started(self) -> _Running:
        if not self._running:
            raise KubeError("Kubernetes is not running: the cluster has not been bootstrapped")
        return self._running


def _serving_names(host: Host) -> list[str]:
    if host.role != "controlplane":
        return []
    config = Config(host.documents)
    endpoint = urlsplit(config.endpoint).hostname or host.address
    return [host.address, *host.addresses, endpoint, *config.cluster("apiServer", "certSANs", default=[])]
