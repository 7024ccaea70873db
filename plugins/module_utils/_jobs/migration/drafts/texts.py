"""Generated YAML, each kind in the dialect of its reader: Ansible for the inventory, Talos for patches."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import yaml

from ...._base import yaml_text
from ...._config.patches.patch import Origin, parse_patches
from ...._config.paths import leaves
from ...._config.redaction import mask_patterns, secrets_in

JINJA = re.compile(r"\{[{%#]")
# A schematic may hold a whole machine config under this key.
EMBEDDED_CONFIG = "embeddedMachineConfiguration"


class _Mode(int):
    """A file's permissions."""


class InventoryDumper(yaml_text.Dumper):
    pass


class _PatchDumper(yaml_text.Dumper):
    pass


def _literal(dumper: yaml_text.Dumper, text: str) -> yaml.ScalarNode:
    if JINJA.search(text):
        return dumper.represent_scalar("!unsafe", text, style='"')
    return dumper.represent_scalar(f"{yaml_text.TAG}str", text)


InventoryDumper.add_representer(str, _literal)
_PatchDumper.add_representer(_Mode, lambda dumper, mode: dumper.represent_scalar(f"{yaml_text.TAG}int", f"0o{mode:o}"))


def patch_text(documents: Iterable[yaml_text.Document]) -> str:
    return "---\n".join(yaml_text.dump(_with_octal_modes(document), _PatchDumper) for document in documents)


def comment(lines: Iterable[str]) -> str:
    return "".join(f"# {' '.join(line.split())}".rstrip() + "\n" for line in lines)


def holds_credentials(text: str, known: Collection[str] = ()) -> bool:
    """Return whether a patch file holds credentials. Its comments count too."""
    documents = [_in_place(patch.data) for patch in parse_patches(Origin("host", "a generated patch"), text)]
    return is_sensitive([text, *documents], known)


def is_sensitive(data: Any, known: Collection[str] = ()) -> bool:
    """Judge data by the names of its keys, the look of its values, and whether it holds a known secret."""
    return bool(secrets_in(data)) or any(
        EMBEDDED_CONFIG in path or mask_patterns(text) != text or any(secret in text for secret in known)
        for path, text in ((path, str(value)) for path, value in leaves(data))
    )


def _in_place(patch: Any) -> Any:
    """Nest each JSON6902 value under its path, since only the path shows whether it is a secret."""
    if not isinstance(patch, list):
        return patch
    return [yaml_text.nest(str(each.get("path")).split("/"), each.get("value")) for each in patch]


def _with_octal_modes(document: yaml_text.Document) -> yaml_text.Document:
    files = yaml_text.dig(document, "machine", "files")
    if not isinstance(files, list):
        return document
    spelt = [
        {**each, "permissions": _Mode(mode)} if type(mode := yaml_text.dig(each, "permissions")) is int else each
        for each in files
    ]
    return yaml_text.merged(document, {"machine": {"files": spelt}})
