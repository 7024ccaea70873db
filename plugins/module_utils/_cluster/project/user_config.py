"""The Ansible config file that a project's own ansible.cfg would hide, since Ansible reads only one."""

from configparser import ConfigParser
from dataclasses import dataclass
from pathlib import Path

from ..._base.text import as_text

# Without these, a run would not find the collection or open the Vault. None of them holds a secret.
NEEDED_PATHS = ("home", "collections_path", "vault_password_file")
NEEDED = (*NEEDED_PATHS, "vault_identity_list", "vault_identity", "vault_encrypt_identity", "ask_vault_pass")


@dataclass(frozen=True)
class UserConfig:
    path: Path
    # The settings of `[defaults]` that the project's file takes over.
    needed: dict[str, str]


def read_user_config(path: Path) -> UserConfig | None:
    """Return None for a file without settings, such as that of a distribution. Ansible has parsed it already."""
    parser = ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
    parser.read_string(as_text(path.read_bytes()))
    if not any(parser.values()):
        return None
    needed = {name: parser["defaults"][name] for name in NEEDED if parser.has_option("defaults", name)}
    for name in needed.keys() & NEEDED_PATHS:
        paths = needed[name].split(":") if name == "collections_path" else [needed[name]]
        needed[name] = ":".join(_anchored(each, path.parent) for each in paths)
    return UserConfig(path, needed)


def _anchored(path: str, folder: Path) -> str:
    """Ansible takes a relative path from the folder of the config file."""
    return path if not path or path.startswith(("~", "$", "{{")) else str(folder / path)
