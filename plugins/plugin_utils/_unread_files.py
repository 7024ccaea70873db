"""Finding the inventory and variable files that Ansible leaves unread because of their names."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.inventory.manager import IGNORED
from ansible.plugins.loader import inventory_loader
from ansible.utils.path import unfrackpath

from ..module_utils._base.errors import Problem, nearest
from ..module_utils._base.text import VAULT_HEADER, text_if_readable
from ..module_utils._inventory.hosts import ROLE_GROUPS, SURELY_A_TYPO

DEFAULT_SOURCE = "/etc/ansible/hosts"
# Hidden files, backups, samples and documents are not meant to be read. A plugin of its own reads a SOPS file.
LEFT_OUT_ON_PURPOSE = re.compile(
    r"^[.#]|~$|\.sops\.|\.(?:bak|backup|old|orig|swp|retry|disabled|example|sample|dist|md|rst)$", re.IGNORECASE
)
# What follows the name of the group or host in a file that looks like its variables.
VARIABLES_EXTENSION = re.compile(r"(?:\.(?:ya?ml|json|toml|ini|txt|cfg|conf|j2))+$", re.IGNORECASE)
NAMES_A_ROLE_GROUP = re.compile("|".join(ROLE_GROUPS).encode())
HAS_YAML_ROLE_GROUP = re.compile(rf"""(?<!\[)\b(?:{"|".join(ROLE_GROUPS)})["']?:""".encode())
SETS_A_VARIABLE = re.compile(rb"""^[ {"']*(?:talos_\w+|ansible_host)["' ]*[:=]""", re.MULTILINE)


def missing_sources(sources: Collection[str]) -> Iterator[Problem]:
    """Explain an empty inventory by the sources that do not exist."""
    for path in _paths(sources):
        if path.exists():
            continue
        if str(path) == DEFAULT_SOURCE:
            yield Problem("the inventory", "none was given", "Add --inventory, or set it in ansible.cfg.")
        elif match := nearest(path.name, (each.name for each in path.parent.glob("*")), likeness=0.8):
            yield Problem(str(path), "it does not exist", f"Did you mean {match}?")
        else:
            yield Problem(str(path), "it does not exist", "Check --inventory and the working directory.")


def unread_sources(sources: Collection[str], parsed: Collection[str]) -> Iterator[Problem]:
    """Yield the inventory files that their extension keeps from being read. `parsed` are those that Ansible read."""
    for path in _paths(sources):
        if path.is_dir():
            yield from _unread_in_directory(path, parsed)
        elif path.is_file() and str(path) not in parsed:
            yield from _wrong_extension(path)


def _unread_in_directory(directory: Path, parsed: Collection[str]) -> Iterator[Problem]:
    for path in _entries(directory):
        if not IGNORED.search(os.fsencode(path.name)):
            yield from unread_sources([str(path)], parsed)
        elif path.suffix in constants.INVENTORY_IGNORE_EXTS and NAMES_A_ROLE_GROUP.search(_content(path)):
            cause = f"Ansible skips files with the extension {path.suffix} in an inventory directory"
            yield Problem(str(path), cause, "Rename it, or move it out of the directory.")


def _wrong_extension(path: Path) -> Iterator[Problem]:
    """With the right extension, the fault is in the content, and Ansible's own warning explains it."""
    accepted = inventory_loader.get("yaml").get_option("yaml_extensions")
    if path.suffix in ("", ".toml", *accepted):
        return
    if path.suffix.lower() in (".toml", *accepted):
        cause = f"Ansible does not know the extension {path.suffix}, because it compares the case too"
        yield Problem(str(path), cause, f"Rename it to {path.with_suffix(path.suffix.lower()).name}.")
    elif HAS_YAML_ROLE_GROUP.search(_content(path)):
        cause = f"Ansible does not read a file with the extension {path.suffix} as YAML"
        yield Problem(str(path), cause, f"Its name must end in one of {', '.join(accepted)}.")


def unread_variables(loader: Any, folder: Path, names: Collection[str]) -> Iterator[Problem]:
    """Yield the unread files that set our variables. `folder` holds the variables of these groups, or these hosts."""
    by_lower_case = {name.lower(): name for name in names}
    for entry in _entries(folder):
        name = entry.name if entry.name in names else VARIABLES_EXTENSION.sub("", entry.name)
        if name in names:
            read = [Path(each) for each in loader.find_vars_files(str(folder), name)]
            for path in _files(entry):
                # On a file system that ignores case, Ansible has found it under another spelling.
                if not any(map(path.samefile, read)) and _sets_variables(path):
                    yield _why_unread(path, read)
        elif (match := _meant_name(name, by_lower_case)) and any(map(_sets_variables, _files(entry))):
            cause = f"Ansible does not read it, because nothing in the inventory is named {name}"
            yield Problem(str(entry), cause, f"Did you mean {match}?")


def _why_unread(path: Path, read: list[Path]) -> Problem:
    accepted = constants.YAML_FILENAME_EXTENSIONS
    if path.suffix not in ("", *accepted):
        cause = f"Ansible does not read variables from a file with the extension {path.suffix}"
        return Problem(str(path), cause, f"Its name must end in one of {', '.join(accepted)}, in lower case.")
    cause = (
        "Ansible reads only one file or directory for each group or host, and no subdirectory with a dot in its name"
    )
    if not read:
        return Problem(str(path), cause, "Give it the name of the group or host, with a single extension.")
    return Problem(str(path), cause, f"Move its variables to {read[0]}.")


def _meant_name(name: str, by_lower_case: Mapping[str, str]) -> str | None:
    """Hosts are numbered, and clusters may share these folders, so most similar names are no mistake."""
    if name in ROLE_GROUPS:
        return None
    role_groups = (group for group in ROLE_GROUPS if by_lower_case.get(group) == group)
    return by_lower_case.get(name.strip().lower()) or nearest(name, role_groups, SURELY_A_TYPO)


def _paths(sources: Collection[str]) -> list[Path]:
    """A source with a comma may be a list of hosts, and too long for a file's name."""
    return [Path(unfrackpath(each, follow=False)) for each in sources if "," not in each or os.path.lexists(each)]


def _entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("*") if not LEFT_OUT_ON_PURPOSE.search(path.name))


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return [file for entry in _entries(path) for file in _files(entry)]
    return [path] if path.is_file() else []


def _sets_variables(path: Path) -> bool:
    content = _content(path)
    if content.startswith(VAULT_HEADER):
        return not path.suffix or bool(VARIABLES_EXTENSION.search(path.name))
    return bool(SETS_A_VARIABLE.search(content))


def _content(path: Path) -> bytes:
    return text_if_readable(path).encode()
