"""A node's turn in a roll. It is kept in the cluster record, so it binds every fork and outlives a killed run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from ..._base.errors import name_some
from ..._contracts.guard import Limit
from ..disruption.waves import clashes
from .format import NodeEntry, Record

# Among what a node's entry has to restore, so that the node counts as out of service until its turn ends.
KEY = "turn"

Purpose = Literal["upgrade", "reboot", "kubelet"]
# begun: the machine is untouched. changing: it was, or is about to be, told to change. changed: that is verified.
Step = Literal["begun", "changing", "changed"]


class Turn(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="allow")

    purpose: Purpose
    step: Step = "begun"
    # What was already to be restored when the turn began. That is someone else's to undo.
    inherited: list[str] = []
    # The boot, and the CNI agent's container, that the reboot ends; then the boot that was verified.
    old_boot: str = ""
    old_agent: str = ""
    new_boot: str = ""
    # Its Node was emptied for a new name, so that Node is to be deleted once the machine has the name.
    renames: bool = False
    # Its staged config must stay even if the reboot does not happen.
    stays_staged: bool = False

    def has_rebooted(self, boot_id: str) -> bool:
        return self.old_boot not in ("", boot_id)


def turn_of(entry: NodeEntry | None) -> Turn | None:
    has_turn = entry is not None and entry.state != "removed" and KEY in entry.restore
    return Turn.model_validate(entry.restore[KEY]) if entry and has_turn else None


def open_turns(record: Record) -> dict[str, Turn]:
    """By the nodes' keys in the record."""
    return {key: turn for key, entry in record.nodes.items() if (turn := turn_of(entry))}


def turn_blockers(
    key: str,
    holders: Sequence[str],
    controlplanes: Collection[str],
    size: int,
    names: Mapping[str, str],
    limits: Sequence[Limit],
) -> Iterator[str]:
    """Why a node may not begin while the holders have their turns. `names` gives each one's name in Kubernetes."""
    if not holders:
        return
    if any(each in controlplanes for each in (key, *holders)):
        yield f"a control plane goes alone, and it is the turn of {name_some(holders)}"
    elif len(holders) >= size:
        yield f"talos_max_unavailable allows {size}, and it is the turn of {name_some(holders)}"
    else:
        yield from clashes(names[key], [names[each] for each in holders], limits)
