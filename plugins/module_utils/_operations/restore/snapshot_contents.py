"""The facts about a cluster that a restore reads from the snapshot, before there is an API to ask."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from ..._base.errors import Problem
from ..._base.versions import Version
from ..._cluster.record import format as record
from ..._cluster.record.format import Record
from ..._contracts.network import Agent
from ..._inventory.settings import ClusterSettings
from ..._talos.bundle import Bundle
from .etcd_database import Entry, blob_fields, read_keys
from .snapshot_objects import ENVELOPE_OBJECT
from .stored_secrets import ENCRYPTED, PROTOBUF, SECRETS, opens

RECORD = f"/registry/configmaps/{record.NAMESPACE}/{record.NAME}"
LEASE = f"/registry/leases/{record.NAMESPACE}/{record.NAME}"
# The API server publishes the authorities that it trusts here.
AUTHORITIES = "/registry/configmaps/kube-system/extension-apiserver-authentication"
API_SERVERS = "/registry/pods/kube-system/kube-apiserver-"
DAEMON_SETS = "/registry/daemonsets/"

CONFIG_MAP_DATA = 2


@dataclass(frozen=True)
class SnapshotContents:
    entries: Mapping[str, Entry] = field(repr=False)

    @classmethod
    def read(cls, snapshot: bytes) -> Self:
        return cls(read_keys(snapshot, (RECORD, LEASE, AUTHORITIES, API_SERVERS, DAEMON_SETS, SECRETS)))

    @property
    def hides_config_maps(self) -> bool:
        """Talos encrypts only Secrets, unless it is told otherwise."""
        return self._value(AUTHORITIES).startswith(ENCRYPTED)

    @property
    def record(self) -> Record | None:
        data = self._config_map(RECORD)
        return Record.from_config_map({"data": data}) if data else None

    @property
    def lease_version(self) -> str | None:
        return str(self.entries[LEASE].revision) if LEASE in self.entries else None

    @property
    def kubernetes(self) -> Version | None:
        """The newest API server's version, since that server may have stored what an older one cannot read."""
        pods = (entry.value for key, entry in self.entries.items() if key.startswith(API_SERVERS))
        return max(filter(None, (_image_version(b"kube-apiserver", pod) for pod in pods)), default=None)

    def version_of(self, agent: Agent | None) -> Version | None:
        return _image_version(agent.name.encode(), self._daemon_set(agent)) if agent else None

    def talos_owns(self, agent: Agent | None, tracking_key: str) -> bool:
        if stored := self.record:
            return not stored.gitops_owns_cni
        return not self.hides_config_maps and tracking_key.encode() not in self._daemon_set(agent)

    def trusts(self, authority: bytes) -> bool:
        return authority.decode().strip() in self._config_map(AUTHORITIES).get("client-ca-file", "")

    def is_readable_with(self, bundle: Bundle) -> bool:
        secrets = (entry.value for key, entry in self.entries.items() if key.startswith(SECRETS))
        return all(opens(bundle, value) is not False for value in secrets)

    def belongs_to(self, bundle: Bundle) -> bool:
        return (self.hides_config_maps or self.trusts(bundle.kubernetes_ca.pem)) and self.is_readable_with(bundle)

    @property
    def bootstrap_secrets(self) -> list[str]:
        prefix = f"{SECRETS}kube-system/"
        return [key.removeprefix(prefix) for key in self.entries if key.startswith(f"{prefix}bootstrap-token-")]

    def has_bootstrap_token_of(self, bundle: Bundle) -> bool:
        return f"{SECRETS}kube-system/{bundle.bootstrap_secret_name}" in self.entries

    def _daemon_set(self, agent: Agent | None) -> bytes:
        return self._value(f"{DAEMON_SETS}{agent.namespace}/{agent.name}") if agent else b""

    def _value(self, key: str) -> bytes:
        return self.entries[key].value if key in self.entries else b""

    def _config_map(self, key: str) -> dict[str, str]:
        if not (stored := self._value(key)).startswith(PROTOBUF):
            return {}
        config_map = dict(blob_fields(memoryview(stored)[len(PROTOBUF) :]))[ENVELOPE_OBJECT]
        pairs = (dict(blob_fields(pair)) for number, pair in blob_fields(config_map) if number == CONFIG_MAP_DATA)
        return {str(pair[1], "utf-8"): str(pair.get(2, b""), "utf-8") for pair in pairs}


def _image_version(name: bytes, stored: bytes) -> Version | None:
    match = re.search(name + rb":(v\d+\.\d+\.\d+)", stored)
    return Version.parse(match[1].decode()) if match else None


def mismatches(contents: SnapshotContents, settings: ClusterSettings, authority: bytes) -> Iterator[Problem]:
    """Yield the differences between the snapshot's cluster and the one that the inventory and the bundle describe."""
    if not contents.hides_config_maps and not contents.trusts(authority):
        cause = "it comes from a cluster with another certificate authority than this bundle's"
        yield Problem("talos_snapshot", cause, "Only the bundle that it was taken with can read its Secrets.")
        return
    if stored := contents.record:
        for variable, actual, wanted in (
            ("talos_config_contract", stored.contract, str(settings.config_contract)),
            ("talos_cni", stored.cni, settings.cni),
        ):
            if actual != wanted:
                cause = f"the snapshot's cluster has {actual}, and the inventory says {wanted}"
                yield Problem(variable, cause, f"Set it to {actual}.")
    version, newest_allowed = contents.kubernetes, settings.kubernetes_version
    if version and version > newest_allowed:
        cause = f"the snapshot's cluster runs Kubernetes {version}, and the inventory says {newest_allowed}"
        yield Problem("talos_kubernetes_version", cause, f"It is never downgraded: set it to {version}.")
