"""Patches that Talos accepts but that seldom mean what their author meant."""

import re
from collections.abc import Iterator
from typing import Any

from ..._base.errors import Problem
from ..paths import Path, leaves, show
from .patch import Patch

PLACEHOLDER = re.compile(r"\$\{[A-Za-z_][A-Za-z0-9_]*\}")
# In these a `${NAME}` is most likely a shell's own.
FREE_TEXT_KEYS = ("contents", "content", "manifest", "command", "args")
TEXT_MAPS = ("nodeLabels", "nodeAnnotations", "labels", "annotations")


def warnings(patch: Patch) -> Iterator[Problem]:
    for path, value in leaves(patch.data):
        if warning := _warning(patch, path, value):
            yield Problem(f"{patch.origin.source}: {show(path)}", *warning)


def _warning(patch: Patch, path: Path, value: Any) -> tuple[str, str] | None:
    key = path[-1] if path else ""
    if key == "permissions" and re.search(rf"permissions\"?:\s*{value}\b", patch.text) and _looks_octal(value):
        return f"{value} is read as a decimal number, which is mode {value:04o}", f"Write 0o{value} for mode {value}."
    if path[:2] == ("machine", "disks") and key == "mountpoint" and not str(value).startswith("/var/"):
        return "outside /var Talos can seldom create the folder, and the boot then waits for it", "Use one in /var/mnt."
    if isinstance(value, str) and PLACEHOLDER.search(value) and not set(path) & set(FREE_TEXT_KEYS):
        return "it holds a ${...} placeholder, which is applied as written", "Use a .j2 patch to fill in a value."
    is_from_ansible = patch.origin.layer == "inventory" and patch.text.startswith(("{", "["))
    must_be_text = key in ("hardwareAddr", "permanentAddr") or (len(path) > 1 and path[-2] in TEXT_MAPS)
    if is_from_ansible and must_be_text and isinstance(value, (bool, int, float)):
        return f"Ansible read it as {value!r}, not as text", "Put it in quotes to keep its spelling."
    return None


def _looks_octal(value: Any) -> bool:
    # Ansible turns 0644 into 420 before we see it, and few people mean mode 0420.
    return isinstance(value, int) and bool(re.fullmatch(r"[4-7][0457][0457]", str(value)))
