"""The texts of a new project's files, from the collection's folder `skeleton`."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from ..._base.text import text_if_readable

FOLDER = Path(__file__).resolve().parents[4] / "skeleton"
CHECKSUM_NOTE = "# Until you edit this file, discover, adopt and the imports may replace it. Checksum: "
CLUSTER_LINE = re.compile(r'^    (talos_cluster_(?:name|dir)): (?:!unsafe )?(".*")', re.MULTILINE)
DRAFTED_HOST = re.compile(r"^    (node-[\w-]+):", re.MULTILINE)
STATIC_TEMPLATE = "static-address.yaml.j2"


def text_of(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def ansible_cfg(inventory: str, settings: Mapping[str, str]) -> str:
    """`settings` come from the config file that this one hides."""
    text = Template(text_of("ansible.cfg.in")).substitute(inventory=inventory)
    if settings:
        text += "# From your own config file, which Ansible does not read in this folder.\n"
    return text + "".join(f"{name} = {' '.join(value.splitlines())}\n" for name, value in settings.items())


def commented_inventory(variables: Mapping[str, str]) -> str:
    lines = (f"    {name}: {as_scalar(value)}" for name, value in variables.items())
    return with_checksum(Template(text_of("inventory.yml.in")).substitute(variables="\n".join(lines)))


def as_scalar(value: str) -> str:
    """Return YAML that Ansible reads as this text, and does not evaluate."""
    quoted = json.dumps(value, ensure_ascii=False)
    return f"!unsafe {quoted}" if "{" in value else quoted


def with_checksum(text: str) -> str:
    return f"{text}\n{CHECKSUM_NOTE}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n"


def is_unedited(path: Path) -> bool:
    """Return whether the file is still as `with_checksum` made it. A BOM or white space at line ends is no edit."""
    text = re.sub(r"[ \t]+$", "", text_if_readable(path), flags=re.MULTILINE).rstrip() + "\n"
    return not path.is_symlink() and text == with_checksum(text.rpartition(f"\n{CHECKSUM_NOTE}")[0])


def drafted_hosts(inventory: str) -> list[str]:
    return DRAFTED_HOST.findall(inventory)


def cluster_of_unedited(inventory: Path) -> dict[str, str]:
    """Return the name and the folder of the cluster in an unedited inventory."""
    if not is_unedited(inventory):
        return {}
    return {name: json.loads(value) for name, value in CLUSTER_LINE.findall(text_if_readable(inventory))}
