"""One machine: its hardware, what is on its disks, and the state that it shows to the outside."""

from __future__ import annotations

import asyncio
import datetime
import ipaddress
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from lab import chance, clock
from lab.factory import Image, minor
from lab.fault_names import TIMED_FAULTS
from lab.kube.trust import Trust
from lab.network import Block, Connection, Port
from lab.talos import pki
from lab.talos.config import Config
from lab.talos.disks import Storage, Volume
from lab.talos.links import Addressing, usual_link
from lab.talos.slots import Slots

if TYPE_CHECKING:
    from lab.talos.etcd import Member

API_PORT = 50000
CERTIFICATE_LIFETIME = datetime.timedelta(hours=24)
# Talos asks the kubelet for its static pods at intervals, which really last 15 seconds.
POD_STATUS_SECONDS = 1.5
# How long Kubernetes waits for a kubelet's heartbeat.
GRACE_SECONDS = 50


class Phase(StrEnum):
    """Talos's stages, and `off`. A control plane that runs still shows `booting` until it has etcd."""

    OFF = "off"
    MAINTENANCE = "maintenance"
    INSTALLING = "installing"
    RUNNING = "running"
    REBOOTING = "rebooting"
    UPGRADING = "upgrading"
    RESETTING = "resetting"
    SHUTTING_DOWN = "shutting down"


@dataclass(frozen=True)
class Event:
    kind: str
    fields: dict[str, Any]
    actor: str = ""


@dataclass
class Boot:
    """What a machine forgets when it loses power."""

    id: str = field(default_factory=lambda: str(chance.uuid4()))
    began: float = field(default_factory=clock.monotonic)
    config: Config | None = None
    config_version: int = 1
    applied: bool = False
    rollback: asyncio.TimerHandle | None = None
    # The CA that signed its API's certificate, and those whose clients it lets in.
    api_authorities: tuple[str, ...] = ()
    # What a worker's config said when it last got them.
    certified_for: object = None
    etcd_trust: Trust = field(default_factory=Trust)
    # The key that signed the tokens of its pods.
    token_signer: str = ""
    # EPHEMERAL's phase in an install, and whether the boot has come as far as mounting it.
    ephemeral: str = "ready"
    mounted: bool = False
    is_settling: bool = False
    has_synced_time: bool = False
    # It began with an empty EPHEMERAL, and cannot pull the images of the kubelet and etcd.
    lacks_images: bool = False
    # The volumes whose disks were pulled. They stay mounted, and are not provisioned again in this boot.
    stale_volumes: dict[str, Volume] = field(default_factory=dict)
    install_error: str = ""
    installer: asyncio.Task[int] | None = None
    applying: bool = False
    pulled: set[tuple[str, str]] = field(default_factory=set)
    registry_credentials: dict[str, str] = field(default_factory=dict)
    kubelet_settings: object = None
    kubelet_is_broken: bool = False
    kubelet_started: float = 0
    # How often a restart of the kubelet has destroyed the statuses of its static pods.
    pod_status_losses: int = 0
    is_stopping_pods: bool = False
    etcd_gave_up: bool = False
    etcd_start: asyncio.Task[None] | None = None
    etcd_was_healthy: bool = False
    etcd_is_healthy: bool = False
    etcd_health_changed: float = 0
    left_etcd: bool = False
    recovery_snapshot: bytes | None = None
    events: list[Event] = field(default_factory=list)
    # What Talos has written to the kernel's log about single events, each with its moment.
    messages: list[tuple[float, str]] = field(default_factory=list)
    news: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def has_certificate(self) -> bool:
        return bool(self.api_authorities)

    @property
    def has_started_services(self) -> bool:
        return self.mounted and self.has_synced_time and not self.lacks_images

    def wake_watchers(self) -> None:
        self.news.set()
        self.news.clear()


class Machine:
    """Satisfies `lab.seam.Host`. Whoever changes one calls `Site.changed` afterwards."""

    def __init__(
        self, name: str, lease: str, block: Block, medium: Image, accept: Callable[[Machine], Connection]
    ) -> None:
        identity = chance.uuid4()
        self.name = name
        self.lease = lease
        self.uuid = str(identity)
        self.serial = identity.hex[:8].upper()
        # The first one is plugged into the LAN.
        self.links = [usual_link("52:54:" + identity.bytes[-4:].hex(":"))]
        self.storage = Storage(self.serial)
        self.maintenance_identity = pki.issue(None, "maintenance")
        self.faults: dict[str, str] = {}
        # When each fault was last injected, on the lab's monotonic clock.
        self.fault_began: dict[str, float] = {}

        self.medium = medium
        self.slots: Slots | None = None
        # What the hardware demands of an image: a board's overlay, and the key that Secure Boot trusts.
        self.overlay = ""
        self.trusted_signer = ""
        self.stored_config: Config | None = None
        self.etcd: Member | None = None
        self.has_joined = False
        # Once it has joined, the CA of its kubelet's certificate; empty while it asks for another.
        self.kubelet_issuer = ""

        self.phase = Phase.MAINTENANCE
        self.image = medium
        self.boot = Boot()
        self.sequence: asyncio.Task[None] | None = None
        self.in_cluster = False
        self.prefixes: list[str] = []
        self.provisioned: list[Volume] = []

        self._block = block
        self._port = Port(block, API_PORT, lambda: accept(self))
        # The CAs whose clients its API lets in; none in maintenance mode.
        self.trusted: tuple[str, ...] = ()
        self._certified: tuple[object, datetime.datetime] = (None, self.clock)
        self._identity: tuple[object, pki.Identity] | None = None
        self._tls: tuple[pki.Identity, ssl.SSLContext] | None = None

    @property
    def config(self) -> Config | None:
        return self.boot.config

    @property
    def mac(self) -> str:
        return self.links[0].mac

    @property
    def installed(self) -> Image | None:
        """The image that its next boot from the disk starts."""
        return self.slots.images[self.slots.default] if self.slots else None

    @property
    def minor(self) -> int:
        return minor(self.image.version)

    @property
    def clock(self) -> datetime.datetime:
        return clock.now() + datetime.timedelta(seconds=self.seconds_of("clock-ahead"))

    def time_at(self, moment: float) -> datetime.datetime:
        """What its clock showed at a moment of the lab's monotonic clock."""
        return self.clock - datetime.timedelta(seconds=clock.monotonic() - moment)

    @property
    def is_time_synced(self) -> bool:
        return self.boot.has_synced_time and not self.boot.is_settling

    def seconds_of(self, fault: str, usual: float = 0) -> float:
        """The value of a fault that takes a number of seconds."""
        return float(self.faults[fault] or TIMED_FAULTS[fault]) if fault in self.faults else usual

    @property
    def documents(self) -> Sequence[dict[str, Any]]:
        return self.config.documents if self.config else []

    @property
    def is_controlplane(self) -> bool:
        config = self.config or self.stored_config
        return bool(config and config.is_controlplane)

    @property
    def role(self) -> str:
        return "controlplane" if self.is_controlplane else "worker"

    @property
    def full_hostname(self) -> str:
        config = self.config or self.stored_config
        return (config and config.hostname) or f"talos-{self.uuid[:3]}-{self.uuid[3:6]}"

    @property
    def hostname(self) -> str:
        """As the Node is named."""
        override = self.config and self.config.get("machine.kubelet.extraArgs.hostname-override")
        return str(override or self.nodename)

    @property
    def nodename(self) -> str:
        """As Talos takes the Node to be named."""
        qualified = self.config and self.config.get("machine.kubelet.registerWithFQDN")
        return (self.full_hostname if qualified else self.full_hostname.partition(".")[0]).lower().replace("_", "-")

    @property
    def addresses(self) -> list[str]:
        """Those of its addresses at which the LAN reaches it."""
        return [] if "unplugged" in self.faults else self.lan_addresses

    @property
    def lan_addresses(self) -> list[str]:
        held = (prefix.partition("/")[0] for prefix in self.prefixes)
        return [address for address in held if address in self._block]

    @property
    def address(self) -> str:
        return next(iter(self.lan_addresses), self.lease)

    @property
    def booted(self) -> bool:
        """Whether the services of a configured machine run, and others can reach them."""
        return self.boot.has_started_services and bool(self.addresses)

    @property
    def up(self) -> bool:
        return self.booted and self.in_cluster

    @property
    def kubelet_started(self) -> float:
        return self.boot.kubelet_started

    @property
    def kubelet_is_healthy(self) -> bool:
        return "kubelet-down" not in self.faults and not self.boot.kubelet_is_broken

    @property
    def kubelet_is_overdue(self) -> bool:
        return self.boot.kubelet_is_broken and clock.monotonic() - self.boot.kubelet_started >= GRACE_SECONDS

    @property
    def has_pod_statuses(self) -> bool:
        """Whether Talos has read the static pods from the kubelet since that last started."""
        is_readable = self.booted and not self.boot.kubelet_is_broken and "no-pod-status" not in self.faults
        return is_readable and clock.monotonic() - self.boot.kubelet_started >= POD_STATUS_SECONDS

    @property
    def answers(self) -> bool:
        return bool(self._port.listeners)

    @property
    def boot_id(self) -> str:
        return self.boot.id

    @property
    def talos_version(self) -> str:
        return self.image.version

    @property
    def extensions(self) -> tuple[str, ...]:
        return self.image.extensions

    @property
    def volumes(self) -> dict[str, int]:
        mounted = self.provisioned if self.boot.mounted else []
        return {volume.target: volume.size for volume in mounted if volume.disk and volume.label[:2] == "u-"}

    @property
    def filesystems(self) -> dict[str, str]:
        readable = (each for each in self.provisioned if each.label not in self.boot.stale_volumes)
        return {volume.target: volume.uuid for volume in readable if volume.target in self.volumes}

    @property
    def osds(self) -> list[str]:
        return self.storage.osds

    def prepare_osd(self, device: str) -> bool:
        return self.storage.prepare_osd(device.removeprefix("/dev/disk/by-partlabel/"))

    @property
    def system_disk_size(self) -> int:
        return self.storage.system.size if self.storage.system else 0

    @property
    def stage(self) -> str:
        waits_for_etcd = self.is_controlplane and not self.boot.etcd_was_healthy
        if self.phase is Phase.INSTALLING and self.config and self.config.unattended_install:
            return "booting"
        is_booting = self.phase is Phase.RUNNING and (waits_for_etcd or not self.boot.has_started_services)
        return "booting" if is_booting else self.phase.value

    def activate(self, config: Config) -> None:
        self.boot.config = config
        self.boot.config_version += 1
        if self.boot.mounted:
            self._follow_live(config)

    def start_services(self) -> None:
        assert self.config
        self.boot.mounted = True
        self.boot.lacks_images = "no-mirror" in self.faults and not self.has_joined
        self.boot.etcd_trust = self.config.secrets.etcd
        self.boot.registry_credentials = self.config.registry_credentials
        self.boot.kubelet_settings = self.config.kubelet_settings(self.minor)
        self.boot.kubelet_started = clock.monotonic()

    def restart_kubelet(self) -> None:
        if self.has_pod_statuses:
            self.boot.pod_status_losses += 1
        self.boot.kubelet_started = clock.monotonic()

    def _follow_live(self, config: Config) -> None:
        """Before 1.14, containerd keeps the credentials with which it started."""
        if self.minor >= 14:
            self.boot.registry_credentials = config.registry_credentials
        if (settings := config.kubelet_settings(self.minor)) != self.boot.kubelet_settings:
            self.restart_kubelet()
            self.boot.kubelet_settings, self.boot.kubelet_is_broken = settings, "fragile-kubelet" in self.faults

    def log(self, message: str) -> None:
        self.boot.messages.append((clock.monotonic(), message))

    def note_etcd_health(self) -> None:
        boot, is_healthy = self.boot, bool(self.etcd and self.etcd.healthy)
        if is_healthy != boot.etcd_is_healthy:
            boot.etcd_is_healthy, boot.etcd_health_changed = is_healthy, clock.monotonic()
        boot.etcd_was_healthy |= is_healthy

    def emit(self, kind: str, actor: str = "", **fields: Any) -> None:
        self.boot.events.append(Event(kind, fields, actor))
        self.boot.wake_watchers()

    def follow_config(self) -> None:
        """Take the addresses and mount the volumes that the active config asks for."""
        config = self.config
        self.boot.has_synced_time |= "no-time-server" not in self.faults
        self.boot.lacks_images &= "no-mirror" in self.faults
        addressing = Addressing(config, self.links) if config else None
        static = addressing.static_addresses if addressing else []
        self.prefixes = [str(ipaddress.ip_interface(prefix)) for prefix in static]
        if self.phase is not Phase.OFF:
            offered = self._block.offered(self.lease, with_dhcp=not addressing or addressing.uses_dhcp)
            self.prefixes += [prefix for prefix in offered if prefix not in self.prefixes]
        self.provisioned = (
            self.storage.provision(config, self.boot.stale_volumes) if config and self.storage.system else []
        )
        if "unmounted" in self.faults:
            failed = [Volume(v.label, v.target, error="input/output error") for v in self.provisioned[1:]]
            self.provisioned[1:] = failed

    def certify(self, signers: Sequence[Config]) -> None:
        """A worker asks trustd at each boot and change of its own secrets, and trusts the CAs in the reply."""
        config, boot = self.config, self.boot
        if not config:
            return
        if config.is_controlplane:
            boot.api_authorities = config.accepted_authorities
        elif boot.certified_for != (own := (config.accepted_authorities, config.get("machine.token"))):
            for signer in signers:
                if signer.authority in config.accepted_authorities and signer.get("machine.token") == own[1]:
                    boot.api_authorities, boot.certified_for = signer.accepted_authorities, own
                    return

    def listen(self) -> None:
        """Open or close the Talos API. A worker has no CA key, so it is silent until a control plane signs for it."""
        trusted = self.boot.api_authorities
        if bool(trusted) != bool(self.trusted):
            self._port.close()
        self.trusted = trusted
        is_closed = self.config and (
            not self.boot.has_certificate or (self.phase is Phase.INSTALLING and self.minor < 13)
        )
        self._port.open_on([] if is_closed else self.addresses)
        if (subject := (self.boot.id, trusted, self.addresses)) != self._certified[0]:
            self._certified = (subject, self.clock)

    def unplug(self) -> None:
        self._port.close()

    def tls_context(self, authorities: dict[str, pki.Identity]) -> ssl.SSLContext:
        identity = self.api_identity(authorities)
        if not self._tls or self._tls[0] is not identity:
            self._tls = (identity, pki.server_context(identity, self.trusted))
        return self._tls[1]

    def api_identity(self, authorities: dict[str, pki.Identity]) -> pki.Identity:
        """The certificate that its API shows now."""
        config = self.config
        names = [*self.addresses, self.full_hostname, *(config.get("machine.certSANs", []) if config else [])]
        if self.clock - self._certified[1] > CERTIFICATE_LIFETIME / 2:
            self._certified = (self._certified[0], self.clock)
        key = (self.trusted, names, start := self._certified[1])
        if not self._identity or self._identity[0] != key:
            issuer = authorities[self.trusted[0]] if self.trusted else None
            private = None if issuer else self.maintenance_identity.key
            identity = pki.issue(
                issuer, self.hostname, names=map(str, names), lifetime=CERTIFICATE_LIFETIME, start=start, key=private
            )
            self._identity = (key, identity)
        return self._identity[1]
