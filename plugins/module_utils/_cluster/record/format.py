"""The cluster record: what must outlive a run, kept in a ConfigMap so that any machine can resume."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from ..._base.commands import HOST, command
from ..._base.errors import Problem, Refusal
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig
from ..._contracts.network import Installation
from ..._inventory.variables.cni import CniName, CniVariables, KubeProxyMode
from ..._talos.machine import Machine
from .migration import migrate_format_1

NAMESPACE = "kube-system"
NAME = "bronze-talos"
FORMAT = "2"
NODE_PREFIX = "node."
CHART_PREFIX = "chart."
JOURNAL = "journal"
PAUSED = "paused"
# A ConfigMap holds 1 MiB. Once the nodes' entries and the journal pass this size, they are compressed into one key.
LARGEST_PLAIN_SIZE = 256 * 1024
COMPRESSED = "compressed"

# Unfinished work by name, each with what is needed to finish or undo it. It is no place for a secret.
Journal = dict[str, dict[str, Any]]

# pending: Talos owns the CNI. started: its release exists. adopted: another owns it, and the inline manifest is
# on its way out. done: Talos has forgotten it. The phase never goes back.
Handover = Literal["pending", "started", "adopted", "done"]


class _Stored(BaseModel):
    # Keys that a later release adds survive a write by this one.
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="allow")


class ArmedImage(_Stored):
    """An image that was installed beside the running one. Any reboot starts it, and the node does not tell."""

    image: str
    version: str
    # It holds only for as long as this boot lasts.
    boot: str
    # False until the installer has reported success.
    confirmed: bool = False

    def __str__(self) -> str:
        return f"Talos {self.version} {'is' if self.confirmed else 'may be'} installed, and any reboot starts it"

    @property
    def remedy(self) -> str:
        back = f" To stay on the old one, run {command('rollback', HOST)}." if self.confirmed else ""
        return f"Run {command('upgrade')}, with that image in the inventory.{back}"


class SlotImage(_Stored):
    version: str
    # None for an image of the user's own, which does not tell beforehand.
    schematic: str | None = None
    extensions: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, machine: Machine) -> Self:
        booted = machine.booted
        return cls(version=str(machine.version), schematic=booted.schematic_id, extensions=list(booted.extensions))

    def runs_on(self, machine: Machine) -> bool:
        return self.version == str(machine.version) and self.schematic in (None, machine.booted.schematic_id)


class Slots(_Stored):
    """The last upgrade. Talos does not tell what its other boot slot holds."""

    # None if the upgrade was not ours.
    before: SlotImage | None
    after: SlotImage
    rolled_back: bool = False
    # The boot in which the new image was to be installed.
    boot: str = ""
    # sd-boot's name for the image from before.
    before_entry: str = ""
    # The default image, if a boot has shown it. GRUB's cannot be read.
    default: Literal["before", "after"] | None = None


class NodeEntry(_Stored):
    uuid: str = ""
    macs: list[str] = Field(default_factory=list)
    node_name: str = ""
    state: Literal["in-service", "out-of-service", "removed"] = "in-service"
    # Why it is out of service, for people to read. It may be the user's own text.
    reason: str = ""
    # The operation that took it out, such as `upgrade` or `evacuate`.
    operation: str = ""
    # What keeps it out of service, such as a cordon with its earlier value. It is back when the last entry ends.
    journal: Journal = Field(default_factory=dict)
    armed: ArmedImage | None = None
    # What talos_extensions named when its image was installed. Only those go again when the inventory drops them.
    extensions: list[str] = Field(default_factory=list)
    slots: Slots | None = None
    # The labels and taints that were set through the API.
    managed: list[str] = Field(default_factory=list)
    # The boot in which it got a new data disk, so that a repeated run does not begin another replacement.
    disk_replaced_in: str = ""
    # The boot in which it got a new system, so that a repeated run does not wipe it again.
    reinstalled_in: str = ""

    @model_validator(mode="after")
    def _forget_finished_operation(self) -> Self:
        if self.state != "out-of-service":
            self.operation = ""
        return self

    @property
    def is_member(self) -> bool:
        return bool(self.node_name) and self.state != "removed"

    def end(self, *keys: str) -> None:
        """Drop these entries of its journal. Without any left, the node is in service again."""
        self.journal = {key: saved for key, saved in self.journal.items() if key not in keys}
        if self.state == "out-of-service" and not self.journal:
            self.state, self.reason, self.operation = "in-service", "", ""

    def armed_in(self, boot: str | None) -> ArmedImage | None:
        return self.armed if self.armed and self.armed.boot == boot else None


class Record(_Stored):
    format: str = FORMAT
    contract: str
    cni: CniName
    kube_proxy: KubeProxyMode
    handover: Handover = "pending"
    # The last version of the CNI that was seen on every node.
    cni_version: str = ""
    # The oldest version of the CNI that the cluster is known to have run, and its IP families, as in `IPv4,IPv6`.
    cni_first_version: str = ""
    cni_families: str = Field(default="", pattern=r"^(IPv[46](,IPv[46])?)?$")
    # A JSON list of the config paths that have held a value from Vault or SOPS. Empty text means unknown.
    secret_paths: str = ""
    # JSON: who has paused the cluster, and when.
    paused: str = ""
    # JSON: how long the latest nodes took, by the kind of work.
    durations: str = ""
    journal: Journal = Field(default_factory=dict, exclude=True)
    nodes: dict[str, NodeEntry] = Field(default_factory=dict, exclude=True)
    # The digests of charts without a pin, by the archive's name.
    charts: dict[str, str] = Field(default_factory=dict, exclude=True)

    @property
    def moving_to(self) -> str:
        """Return the contract that some nodes may have already, while a move is unfinished."""
        return str(self.journal.get("contract_move", {}).get("target", ""))

    @property
    def gitops_owns_cni(self) -> bool:
        return self.handover in ("adopted", "done")

    @property
    def proven_cni(self) -> Version | None:
        return Version.parse(self.cni_version) if self.cni_version else None

    @property
    def installation(self) -> Installation:
        first = Version.parse(self.cni_first_version) if self.cni_first_version else None
        return Installation(first, frozenset(each for each in (4, 6) if f"IPv{each}" in self.cni_families) or None)

    def keep_installation(self, installation: Installation) -> None:
        self.cni_first_version = str(installation.first_version or "")
        self.cni_families = ",".join(f"IPv{family}" for family in sorted(installation.families or ()))

    def is_taken_over_by(self, settings: CniVariables) -> bool:
        """Whether this run has consent to bring an unmanaged CNI under the inventory's preset."""
        return self.cni == "unmanaged" and settings.cni != "unmanaged" and settings.confirm_cni == settings.cni

    def node(self, host: str) -> NodeEntry | None:
        return self.nodes.get(node_key(host))

    def entry(self, host: str) -> NodeEntry:
        """Return the host's entry, and add one if it has none."""
        return self.nodes.setdefault(node_key(host), NodeEntry())

    def others_nodes(self, host: str) -> set[str]:
        """Return the names of the other hosts' Nodes."""
        others = (entry for key, entry in self.nodes.items() if key != node_key(host) and entry.state != "removed")
        return {entry.node_name for entry in others if entry.node_name}

    @classmethod
    def from_config_map(cls, stored: Document) -> Self:
        subject, data = f"ConfigMap {NAMESPACE}/{NAME}", dict(stored.get("data", {}))
        if data.get("format") not in ("1", FORMAT):
            cause = f"it has format {data.get('format')}, and this release reads formats 1 and {FORMAT}"
            raise Refusal(Problem(subject, cause, "Upgrade the collection."))
        try:
            if data["format"] == "1":
                data = migrate_format_1(data, dig(stored, "metadata", "annotations", default={}))
            if COMPRESSED in data:
                data = json.loads(zlib.decompress(b64decode(data.pop(COMPRESSED)))) | data
            nodes = {key: NodeEntry.model_validate_json(value) for key, value in _under(NODE_PREFIX, data).items()}
            journal = json.loads(data.pop(JOURNAL, "{}"))
            flat = {key: value for key, value in data.items() if not key.startswith((NODE_PREFIX, CHART_PREFIX))}
            return cls.model_validate({**flat, JOURNAL: journal, "nodes": nodes, "charts": _under(CHART_PREFIX, data)})
        except ValidationError as error:
            causes = "; ".join(f"{'.'.join(map(str, each['loc']))} {each['msg']}".strip() for each in error.errors())
        except (ValueError, TypeError, KeyError, AttributeError, zlib.error) as error:
            causes = str(error)
        raise Refusal(Problem(subject, f"it is damaged: {causes}", "Repair it with kubectl edit."))

    def to_data(self) -> dict[str, str]:
        growing = {NODE_PREFIX + key: entry.model_dump_json(by_alias=True) for key, entry in self.nodes.items()}
        if self.journal:
            growing[JOURNAL] = json.dumps(self.journal)
        if sum(map(len, growing.values())) > LARGEST_PLAIN_SIZE:
            growing = {COMPRESSED: b64encode(zlib.compress(json.dumps(growing, sort_keys=True).encode())).decode()}
        charts = {CHART_PREFIX + name: digest for name, digest in self.charts.items()}
        optional = ("cni_version", "cni_first_version", "cni_families", "secret_paths", PAUSED, "durations")
        unknown = {key for key in optional if not getattr(self, key)}
        return {**self.model_dump(by_alias=True, exclude=unknown), **growing, **charts}


def _under(prefix: str, data: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): value for key, value in data.items() if key.startswith(prefix)}


def node_key(host: str) -> str:
    """A host may be named by its IPv6 address, but a ConfigMap key cannot hold a colon."""
    return host.replace(":", "_")
