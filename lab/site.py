"""The data centre: its machines, and what follows for all of them when one changes."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Coroutine
from itertools import chain
from typing import Any

from lab.factory import Factory
from lab.journal import Journal
from lab.kube.cluster import KubernetesCluster
from lab.kube.config import Config as KubeConfig
from lab.kube.pki import write_private
from lab.kube.trust import Trust
from lab.layout import LabError, Layout
from lab.network import Block
from lab.talos import pki
from lab.talos.config import Config
from lab.talos.endpoint.gateway import Gateway
from lab.talos.etcd import Ring
from lab.talos.machine import Machine, Phase
from lab.talos.services import unmet_services

log = logging.getLogger(__name__)

QUORUM_LOST = "quorum lost"
ENDPOINT_DOWN = "endpoint down"
SECOND_BOOTSTRAP = "second bootstrap"
TOKENS_INVALID = "tokens invalidated"
SERVERS_DISAGREE = "API servers disagree"
REJOIN_SECONDS = 0.5


class Site:
    """Only the primary etcd ring has Kubernetes behind it; others exist to be found out."""

    def __init__(
        self, layout: Layout, block: Block, reboot_seconds: float, journal: Journal, in_memory: bool = False
    ) -> None:
        self.layout = layout
        self.block = block
        self.reboot_seconds = reboot_seconds
        self.journal = journal
        self.factory = Factory(block.http_authority)
        self.machines: list[Machine] = []
        self.authorities: dict[str, pki.Identity] = {}
        self.rings: list[Ring] = []
        self.primary: Ring | None = None
        layout.kubernetes.mkdir(exist_ok=True)
        self.kubernetes = KubernetesCluster(
            layout.kubernetes,
            block.api_server,
            self.machines,
            self.journal.harm,
            self.journal.wrote,
            in_memory=in_memory,
        )
        self.gateway = Gateway(block, self.machines, self.kubernetes.port, self.changed)
        # The CAs of the one etcd behind every member.
        self.etcd_trust = Trust()
        self._served: Ring | None = None
        self._servers = asyncio.Lock()
        self._ready_nodes: set[str] = set()
        self._node_watch: asyncio.Task[None] | None = None
        self._had_quorum = False
        self._token_claims: tuple[str, set[str]] | None = None
        self._outlook: object = None
        # The secrets of each member as it last ran, and those of the real servers.
        self._secrets_of: dict[Machine, object] = {}
        self._servers_secrets: object = None
        self._restart: asyncio.Task[None] | None = None
        self._starting: set[Machine] = set()
        # By address or hostname, the machine that has last answered there.
        self.last_found: dict[str, list[Machine]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def machine(self, name: str) -> Machine:
        for machine in self.machines:
            if machine.name == name:
                return machine
        raise LabError(f"there is no machine named {name!r}; see {self.layout.machines}")

    def answering_at(self, host: str) -> Machine | None:
        """By address or hostname. The last one found is tried first, or a read of every node would be quadratic."""
        for machine in chain(self.last_found.get(host, ()), self.machines):
            if machine.answers and (host in machine.addresses or host == machine.hostname):
                self.last_found[host] = [machine]
                return machine
        return None

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())

    def changed(self, machine: Machine) -> None:
        """Bring everything that depends on this machine up to date."""
        machine.follow_config()
        config = machine.config
        if config and config.is_controlplane and config.authority not in self.authorities:
            self.authorities[config.authority] = pki.Identity.from_config(config.get("machine.ca"))
        controlplanes = [other for other in self.machines if other.is_controlplane]
        self._settle_etcd(machine, controlplanes)
        healthy = [other for other in controlplanes if other.etcd and other.etcd.healthy]
        serving = [other for other in healthy if other.etcd and other.etcd.ring is self._served]
        for other in serving:
            self._follow_secrets(other, serving)
        self._route(machine, serving)
        if self.gateway.serves(machine) and config:
            self._check_tokens(machine, *config.token_claims)
        signers = [other.config for other in healthy if other.config]
        offers = {(each.accepted_authorities, each.get("machine.token")) for each in signers}
        outlook, self._outlook = self._outlook, (offers, self._served, self._servers_secrets)
        for other in self.machines if outlook != self._outlook else dict.fromkeys([machine, *controlplanes]):
            self._refresh(other, signers)

    def _route(self, cause: Machine, serving: list[Machine]) -> None:
        """A dead endpoint is harm if another control plane could have served it. Lost quorum is a harm of its own."""
        was_up = self.gateway.endpoint_answers
        self.gateway.route(serving, self._starting)
        holder = self.gateway.election.holder
        others = [each for each in serving if each is not holder and not each.boot.is_stopping_pods]
        if not was_up or self.gateway.endpoint_answers or not others or not self.block.has_vip:
            return
        if holder:
            self.journal.harm(ENDPOINT_DOWN, holder.name, "it holds the VIP, and its API server does not answer")
        else:
            self.journal.harm(ENDPOINT_DOWN, cause.name, "the VIP is gone until a candidate's lease in etcd expires")

    def _follow_secrets(self, machine: Machine, serving: list[Machine]) -> None:
        """The real servers run with the secrets of the control plane that changed them last."""
        config, ring = machine.config, self._served
        assert config
        assert ring
        wanted = config.secrets.of_api_server, machine.boot.etcd_trust.accepted
        if self._secrets_of.setdefault(machine, (wanted, config.authority)) == (wanted, config.authority):
            return
        self._secrets_of[machine], ring.config = (wanted, config.authority), config
        for other in serving:
            if other.config and (quarrels := ", ".join(config.secrets.quarrels_with(other.config.secrets))):
                self.journal.harm(SERVERS_DISAGREE, machine.name, f"it and {other.name} differ in: {quarrels}")
        signers = ("", *config.secrets.service_account.accepted)
        if holders := [each.name for each in self.machines if each.boot.token_signer not in signers]:
            detail = f"its API server lacks the key of the pods' tokens on {', '.join(holders)}"
            self.journal.harm(TOKENS_INVALID, machine.name, detail)
        if wanted != self._servers_secrets:
            self._servers_secrets = wanted
            self._starting.add(machine)
            if self._restart:
                self._restart.cancel()
            self._restart = self.spawn(self._restart_servers(machine, config, machine.boot.etcd_trust))

    async def _restart_servers(self, machine: Machine, config: Config, etcd_trust: Trust) -> None:
        async with self._servers:
            self._write_kubeconfig(config)
            await self.kubernetes.restart(config.secrets, etcd_trust)
            self.etcd_trust = etcd_trust
        self._starting.clear()
        self.changed(machine)

    def _check_tokens(self, machine: Machine, issuers: list[str], audiences: list[str]) -> None:
        """Running pods hold tokens with the claims of the first API server."""
        issuer, held = self._token_claims = self._token_claims or (issuers[0], set(audiences))
        if issuer not in issuers or not held & set(audiences):
            self.journal.harm(TOKENS_INVALID, machine.name, f"its API server refuses the pods' tokens from {issuer}")

    def _settle_etcd(self, cause: Machine, controlplanes: list[Machine]) -> None:
        for ring in self.rings:
            ring.elect()
            ring.update_peer_urls()
            ring.admit(self.machines)
        if primary := self.primary:
            if self._had_quorum and not primary.has_quorum:
                count = f"{len(primary.active)} of {len(primary.voters)} etcd members are left"
                self.journal.harm(QUORUM_LOST, cause.name, count)
            self._had_quorum = primary.has_quorum
            if not primary.has_data:
                self._serve(None)
        self.rings = [ring for ring in self.rings if ring.has_data]
        for machine in controlplanes:
            # A member publishes its name each time that it starts.
            if machine.etcd and machine.etcd.running and not machine.boot.etcd_was_healthy:
                machine.etcd.hostname = machine.hostname
            machine.note_etcd_health()

    def _refresh(self, machine: Machine, signers: list[Config]) -> None:
        machine.certify(signers)
        machine.in_cluster = machine.boot.has_certificate and self._kubelet_gets_in(machine)
        machine.in_cluster &= not machine.kubelet_is_overdue
        if machine.up and self._served and not machine.boot.token_signer:
            machine.boot.token_signer = self._served.config.secrets.service_account.issuer
        machine.has_joined |= machine.up and self._served is not None
        machine.listen()
        self.announce(machine)
        self.kubernetes.host_changed(machine)

    def _kubelet_gets_in(self, machine: Machine) -> bool:
        """Talos deletes a kubelet's certificate once the machine's own config no longer accepts its CA."""
        if not (machine.config and self.primary):
            return False
        # Talos starts no kubelet without a node IP.
        if machine.addresses and not KubeConfig(machine.documents).node_ips(machine.addresses):
            return False
        own, server = machine.config.secrets.kubernetes, self.primary.config.secrets.kubernetes
        if not machine.has_joined:
            machine.kubelet_issuer = server.issuer
        elif machine.kubelet_issuer and machine.kubelet_issuer not in own.accepted:
            machine.kubelet_issuer = ""
            self.spawn(self._rejoin(machine))
        return server.issuer in own.accepted and machine.kubelet_issuer in server.accepted

    async def _rejoin(self, machine: Machine) -> None:
        while not machine.kubelet_issuer:
            config, ring = machine.config, self._served
            trusts = config and ring and ring.config.secrets.kubernetes.issuer in config.secrets.kubernetes.accepted
            if config and ring and trusts and await self.kubernetes.accepts_token(config.secrets.bootstrap_token):
                machine.kubelet_issuer = ring.config.secrets.kubernetes.issuer
                self.changed(machine)
            await asyncio.sleep(REJOIN_SECONDS)

    def unmet_conditions(self, machine: Machine) -> list[dict[str, str]]:
        """Why Talos would not call this machine ready."""
        if machine.phase is not Phase.RUNNING:
            return []
        unmet = {}
        if not machine.is_time_synced:
            unmet["time"] = "time is not synced"
        if services := unmet_services(machine):
            unmet["services"] = services
        if machine.etcd and machine.boot.etcd_was_healthy and not self.gateway.serves(machine):
            unmet["staticPods"] = f"kube-system/kube-apiserver-{machine.hostname} not ready"
        if not machine.up or machine.hostname not in self._ready_nodes:
            state = "is not ready" if machine.booted and machine.has_joined else "status is not available yet"
            unmet["nodeReady"] = f'node "{machine.hostname}" {state}'
        return [{"name": name, "reason": reason} for name, reason in unmet.items()]

    def announce(self, machine: Machine) -> None:
        """Put the machine's status into its event stream, if it is news."""
        if machine.phase is Phase.OFF:
            return
        unmet = self.unmet_conditions(machine)
        if machine.stage == "running" and not unmet and machine.slots and machine.slots.is_on_trial:
            machine.slots.drop_fallback()
        status = {
            "stage": machine.stage.upper().replace(" ", "_"),
            "status": {"ready": not unmet, "unmet_conditions": unmet},
        }
        earlier = (event.fields for event in reversed(machine.boot.events) if event.kind == "MachineStatusEvent")
        if next(earlier, None) != status:
            machine.emit("MachineStatusEvent", "", **status)

    def bootstrap(self, machine: Machine, config: Config, snapshot: bytes | None) -> None:
        """Start a ring, whatever exists elsewhere: Talos's own guard looks only at the one machine."""
        rivals = [ring for ring in self.rings if ring.config.authority in config.accepted_authorities]
        holders = [member for ring in rivals for member in ring.members if member.has_data]
        replaces_the_dead = snapshot is not None and not any(member.running for member in holders)
        if holders and not replaces_the_dead:
            names = ", ".join(member.machine.name for member in holders)
            self.journal.harm(SECOND_BOOTSTRAP, machine.name, f"the cluster's etcd data was already on {names}")
        ring = Ring(machine, config, self.changed)
        self.rings.append(ring)
        if not self.primary or (replaces_the_dead and self.primary in rivals):
            self._serve(ring, snapshot)
        self.changed(machine)

    def _serve(self, ring: Ring | None, snapshot: bytes | None = None) -> None:
        self.primary, self._served, self._had_quorum, self._token_claims = ring, None, False, None
        if self._restart:
            self._restart.cancel()
        self.gateway.election.clear()
        self._secrets_of.clear()
        self._starting.clear()
        self._servers_secrets = ring and (ring.config.secrets.of_api_server, ring.config.secrets.etcd.accepted)
        self.spawn(self._replace_servers(ring, snapshot))

    @property
    def _server_url(self) -> str:
        return f"https://{self.block.api_server}:{self.kubernetes.port}"

    def _write_kubeconfig(self, config: Config) -> None:
        text = pki.admin_kubeconfig(config.get("cluster.ca"), "lab", self._server_url)
        write_private(self.layout.kubeconfig.with_suffix(".new"), text.encode()).replace(self.layout.kubeconfig)

    async def _replace_servers(self, ring: Ring | None, snapshot: bytes | None) -> None:
        async with self._servers:
            if self._node_watch:
                self._node_watch.cancel()
            self._ready_nodes.clear()
            await self.kubernetes.stop()
            if not ring or ring is not self.primary:
                return
            self._write_kubeconfig(ring.config)
            await self.kubernetes.start(ring.config.documents, snapshot)
            self.etcd_trust = ring.config.secrets.etcd
            self._node_watch = self.spawn(self.kubernetes.watch_readiness(self._node_changed))
        await asyncio.sleep(max(machine.seconds_of("late-api") for machine in self.machines))
        if ring is self.primary:
            self._served = ring
            self.changed(ring.members[0].machine)

    def _node_changed(self, name: str, ready: bool) -> None:
        (self._ready_nodes.add if ready else self._ready_nodes.discard)(name)
        for machine in self.machines:
            if machine.hostname == name:
                self.announce(machine)

    async def started_kubernetes(self) -> KubernetesCluster:
        """Waits out a start that is under way."""
        async with self._servers:
            return self.kubernetes

    def describe_machines(self) -> dict[str, dict[str, Any]]:
        return {
            machine.name: {
                "address": machine.address,
                "addresses": machine.addresses,
                "fingerprint": machine.maintenance_identity.fingerprint,
                "uuid": machine.uuid,
                "link": machine.links[0].name,
                "mac": machine.mac,
            }
            for machine in self.machines
        }

    def describe_insides(self, machine: Machine) -> dict[str, Any]:
        """What a real machine has, but does not tell through its API."""
        slots = machine.slots
        return {
            "slots": {name: str(image) for name, image in slots.images.items()} if slots else {},
            **{key: getattr(slots, key, None) for key in ("default", "running", "fallback")},
            "kernel_arguments": machine.image.kernel_arguments,
            "registry_users": machine.boot.registry_credentials,
            "kubelet_is_healthy": machine.kubelet_is_healthy,
        }

    def write_machines(self) -> None:
        self.layout.machines.write_text(json.dumps(self.describe_machines(), indent=2) + "\n")
