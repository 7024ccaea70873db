"""The Leases of the controller manager and the scheduler. The one real instance of each runs without an election."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from lab import clock
from lab.bridge import static_pod_settings
from lab.kube.api import ApiError
from lab.kube.config import COMPONENTS, Config, as_text
from lab.kube.memory.apiserver.call import Call
from lab.kube.memory.objects.kinds import Kind
from lab.kube.memory.servers import MemoryServers
from lab.kube.memory.storage.store import Place
from lab.kube.objects import Object, digest, new
from lab.kube.runtime import Runtime
from lab.kube.servers import Servers
from lab.seam import Host

PROGRAMS = ("kube-controller-manager", "kube-scheduler")
NAMESPACE = "kube-system"
LEASE_SECONDS = 15
# Upstream renews every two seconds.
RENEWAL_SECONDS = 1
# How long a leader lives whose controllers fail to start.
CRASH_SECONDS = 3


@dataclass(frozen=True)
class _Term:
    identity: str
    since: datetime


class Elections:
    """An election takes no time here: a leader that stays up appears to have held its Lease for a while already."""

    def __init__(self, runtime: Runtime, servers: Servers) -> None:
        self._runtime = runtime
        self._terms: dict[str, _Term] = {}
        # For each program, every holder that its Lease has shown.
        self._holders: dict[str, set[str]] = {program: set() for program in PROGRAMS}
        if isinstance(servers, MemoryServers):
            # Hours pass on the virtual clock, so a Lease is renewed only as somebody reads it.
            self._registry = servers.api_server.registry
            self._registry.before_get = self._renew_for_reader
        else:
            runtime.spawn(self._keep_renewing())

    def _renew_for_reader(self, kind: Kind, place: Place) -> None:
        namespace, program = place
        if (kind.name, namespace) != ("Lease", NAMESPACE) or program not in PROGRAMS:
            return
        if lease := self._lease(program):
            if stored := self._registry.store.tables[kind.resource].get(place):
                self._registry.store.write(kind, {**stored.obj, "spec": lease["spec"]}, stored.owners)
            else:
                self._registry.create(kind, lease, Call(manager=program))

    async def _keep_renewing(self) -> None:
        while True:
            for program in PROGRAMS:
                if lease := self._lease(program):
                    with suppress(ApiError):
                        await self._runtime.api.apply(lease, program)
            await asyncio.sleep(RENEWAL_SECONDS)

    def _lease(self, program: str) -> Object | None:
        now = clock.now().replace(microsecond=0)
        candidates = [host for host in self._runtime.hosts if _competes(host, program)]
        lasting = [_identity(host, program) for host in candidates if not exit_as_leader(host, program)]
        if lasting:
            if program not in self._terms or self._terms[program].identity not in lasting:
                self._terms[program] = _Term(lasting[0], now - timedelta(seconds=LEASE_SECONDS))
            term, renewed = self._terms[program], now
        elif candidates:
            turn, elapsed = divmod(int(now.timestamp()), LEASE_SECONDS + CRASH_SECONDS)
            term = _Term(f"{candidates[turn % len(candidates)].hostname}_{turn}", now - timedelta(seconds=elapsed))
            renewed = min(now, term.since + timedelta(seconds=CRASH_SECONDS))
        else:
            return None
        self._holders[program].add(term.identity)
        # A leader that keeps exiting has had a predecessor, whether or not anybody read the Lease then.
        transitions = max(len(self._holders[program]) - 1, 0 if lasting else 1)
        spec = {
            "holderIdentity": term.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "acquireTime": f"{term.since:%Y-%m-%dT%H:%M:%S.%fZ}",
            "renewTime": f"{renewed:%Y-%m-%dT%H:%M:%S.%fZ}",
            "leaseTransitions": transitions,
        }
        return new("coordination.k8s.io/v1", "Lease", program, NAMESPACE, spec=spec)


def _competes(host: Host, program: str) -> bool:
    if not host.up or host.role != "controlplane":
        return False
    config, section = Config(host.documents), COMPONENTS[program]
    is_disabled = config.machine("controlPlane", section, "disabled") or config.cluster(section, "disabled")
    return not is_disabled and as_text(config.cluster(section, "extraArgs", "leader-elect")) != "false"


def _identity(host: Host, program: str) -> str:
    """Each start of the program has another."""
    return f"{host.hostname}_{digest([host.boot_id, static_pod_settings(host.documents, COMPONENTS[program])])}"


def exit_as_leader(host: Host, program: str) -> str:
    """Why it exits, if it does. The controller manager reads these flags only as it starts its controllers."""
    if program != "kube-controller-manager":
        return ""
    settings = Config(host.documents).cluster("controllerManager", default={})
    flags = settings.get("extraArgs") or {}
    # Talos 1.14 always passes the mask size of a family, which may not be combined with the general one.
    has_both_masks = "node-cidr-mask-size" in flags and int(host.talos_version.split(".")[1]) >= 14
    lacks_template = "pv-recycler-pod-template-filepath-nfs" in flags and not settings.get("extraVolumes")
    if has_both_masks:
        return (
            "Error starting controllers: usage of --node-cidr-mask-size-ipv4 is not allowed with --node-cidr-mask-size"
        )
    return "Error starting controllers: could not create NFS recycler pod from file" if lacks_template else ""
