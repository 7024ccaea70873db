"""A node's maintenance in its journal, where it binds every fork and outlives a killed run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from ..._base.commands import command
from ..._base.errors import name_some
from ..._contracts.guard import Limit
from ..._inventory.cluster import Node
from ..disruption.waves import clashes
from .format import NodeEntry, Record
from .store import Records

MAINTENANCE = "maintenance"

Purpose = Literal["upgrade", "reboot", "kubelet", "reinstall"]
# begun: the machine is untouched. changing: it was, or is about to be, told to change. changed: that is verified.
Progress = Literal["begun", "changing", "changed"]


class Maintenance(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="allow")

    purpose: Purpose
    step: Progress = "begun"
    # The entries that the node's journal had before. The operation that made them also undoes them.
    inherited: list[str] = []
    # The IDs of the boot and of the CNI agent's container before the reboot, and of the boot that was verified.
    old_boot: str = ""
    old_agent: str = ""
    new_boot: str = ""
    # Its Node was emptied for a new name, so that Node is to be deleted once the machine has the name.
    renames: bool = False
    # Its staged config must stay even if the reboot does not happen.
    stays_staged: bool = False
    # For status on other machines: the run that last worked on it, and in which of how many waves, or 0 for none.
    run: str = ""
    wave: int = 0
    waves: int = 0
    # In a reinstall: Talos's node ID from before the reset, which a wipe of STATE replaces. It is empty if the machine
    # was found wiped. And the user volumes that the new system has to find again.
    old_node_id: str = ""
    volumes: list[str] = []

    @property
    def is_reinstalling(self) -> bool:
        """Whether a reinstall may have wiped the machine, and has not yet verified its new system."""
        return self.purpose == "reinstall" and self.step == "changing"

    def finishing_command(self, host: str) -> str:
        if self.purpose == "reinstall":
            return command("reinstall", host, confirm=host)
        return command("upgrade", host)

    def has_rebooted(self, boot_id: str) -> bool:
        return self.old_boot not in ("", boot_id)


def maintenance_of(entry: NodeEntry | None) -> Maintenance | None:
    if entry is None or entry.state == "removed" or MAINTENANCE not in entry.journal:
        return None
    return Maintenance.model_validate(entry.journal[MAINTENANCE])


def in_maintenance(record: Record) -> dict[str, Maintenance]:
    """Return the unfinished maintenances, by the nodes' keys in the record."""
    return {key: maintenance for key, entry in record.nodes.items() if (maintenance := maintenance_of(entry))}


def concurrency_blockers(
    key: str,
    holders: Sequence[str],
    controlplanes: Collection[str],
    size: int,
    names: Mapping[str, str],
    limits: Sequence[Limit],
) -> Iterator[str]:
    """Say why a node may not begin while the `holders` are in maintenance. `names` has their Nodes' names."""
    if not holders:
        return
    if any(each in controlplanes for each in (key, *holders)):
        yield f"a control plane goes alone, and {name_some(holders)} is in maintenance"
    elif len(holders) >= size:
        yield f"talos_max_unavailable allows {size}, and {name_some(holders)} is in maintenance"
    else:
        yield from clashes(names[key], [names[each] for each in holders], limits)


def read_maintenance(records: Records, node: Node) -> Maintenance | None:
    return maintenance_of(records.entry(node.name))


def update_maintenance(records: Records, node: Node, **changes: Any) -> None:
    records.update(lambda record: edit_maintenance(record.entry(node.name), **changes))


def edit_maintenance(entry: NodeEntry, **changes: Any) -> None:
    if maintenance := maintenance_of(entry):
        entry.journal[MAINTENANCE] = maintenance.model_copy(update=changes).model_dump(by_alias=True)
