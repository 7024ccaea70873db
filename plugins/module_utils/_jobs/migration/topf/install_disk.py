"""The value of `talos_install_disk` for a host whose disk only its patches name."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...._base.errors import Problem
from ...._base.yaml_text import dig
from ...._config.patches.patch import Patch
from ...._talos.forms import CEL_DISK_TYPES, disk_expression
from ...._talos.machine_config import MAIN

KIND = "UnattendedInstallConfig"
MATCH = f"{KIND}.provisioning.diskSelector"
# The variable is required. No disk has this path, so an install is refused if the patch is ever deleted.
NO_DISK = "/dev/chosen-by-a-patch"

PATH_TERM = re.compile(r'disk\.dev_path *== *"(/dev/[^"\\]+)"|"(/dev/disk/[^"\\]+)" +in +disk\.symlinks')
FIELD = r"disk\.(?P<field>model|serial|modalias|uuid|wwid|bus_path)"
FIELD_TERMS = (
    re.compile(rf'{FIELD} *== *"(?P<value>[^"\\*]+)"'),
    re.compile(rf'glob\( *"(?P<value>[^"\\]+)" *, *{FIELD} *\)'),
)
SIZE_TERM = re.compile(r"disk\.size *(>=|<=|==|>|<) *(\d+)u(?: *\* *([kKMGTP]i?B))?")
TYPE_TERMS = {term: name for name, term in CEL_DISK_TYPES.items()}
# Every selector of the variable implies these.
IMPLIED_TERMS = ('disk.transport != ""', "!disk.readonly", "!disk.cdrom")


def install_disk(patches: Sequence[Patch]) -> tuple[Any, list[Problem]]:
    """Return the variable's value, or None if no patch names a disk, and what the user must know about it."""
    documents = _since_last_deletion([patch.data for patch in patches if patch.target == KIND])
    if expression := _last(documents, "provisioning", "diskSelector", "match"):
        disk = disk_of_expression(_on_one_line(str(expression)))
        return disk or NO_DISK, list(_remarks(documents, str(expression), disk))
    main = [patch.data for patch in patches if patch.target == MAIN]
    return _last(main, "machine", "install", "diskSelector") or _last(main, "machine", "install", "disk"), []


def disk_of_expression(expression: str) -> str | dict[str, str] | None:
    """Return the path or selector that picks the same disk as this CEL expression, or None if there is none."""
    if path := PATH_TERM.fullmatch(expression):
        return path[1] or path[2]
    selector: dict[str, str] = {}
    for term in map(str.strip, expression.split("&&")):
        if term in IMPLIED_TERMS:
            continue
        entry = _selector_entry(term)
        if entry is None or entry[0] in selector:
            return None
        selector[entry[0]] = entry[1]
    return selector or None


def _on_one_line(expression: str) -> str:
    """Spaces within quotes stay as they are, since some disks have two in their model's name."""
    return re.sub(r'("[^"]*")|\s+', lambda match: match[1] or " ", expression.replace("'", '"')).strip()


def _selector_entry(term: str) -> tuple[str, str] | None:
    if term in TYPE_TERMS:
        return "type", TYPE_TERMS[term]
    if size := SIZE_TERM.fullmatch(term):
        return "size", f"{size[1]} {size[2]}{size[3] or ''}"
    for pattern in FIELD_TERMS:
        if match := pattern.fullmatch(term):
            return match["field"].replace("bus_path", "busPath"), match["value"]
    return None


def _remarks(documents: Sequence[Any], expression: str, disk: str | dict[str, str] | None) -> Iterator[Problem]:
    unchecked = "so an install cannot be checked beforehand, and needs -e talos_allow=install_disk"
    if disk is None:
        cause = f"talos_install_disk cannot say the same and is only a placeholder, {unchecked}"
        yield Problem(MATCH, cause, "Name the disk in talos_install_disk, and take the selector out of the patch.")
    elif isinstance(disk, dict) or expression.split() != disk_expression(disk).split():
        cause = f"the patch replaces the selector that talos_install_disk gives, {unchecked}"
        yield Problem(MATCH, cause, "Take the selector out of the patch.")
    if all(dig(each, "provisioning", "wipe") is None for each in documents):
        cause = "no patch sets it, which Talos takes as true, but the collection sets it to false"
        yield Problem(f"{KIND}.provisioning.wipe", cause, "Set it in a patch if an install should wipe the whole disk.")


def _since_last_deletion(documents: Sequence[Any]) -> Sequence[Any]:
    deletions = [index for index, each in enumerate(documents) if dig(each, "$patch") == "delete"]
    return documents[deletions[-1] + 1 :] if deletions else documents


def _last(documents: Sequence[Any], *path: str) -> Any:
    return next(filter(None, (dig(each, *path) for each in reversed(documents))), None)
