"""The working directory as an Ansible project: which files it lacks, and how its playbooks are run."""

import re
import shlex
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from os.path import lexists
from pathlib import Path

from ..._base.errors import Problem
from ..._base.text import as_text
from ..._clients.files import PUBLIC, write_new
from ..context import Context
from . import skeleton

INVENTORY_FILE = "inventory.yml"
# Each file of the skeleton, and the names under which a project may have it already. The first is ours.
USUAL_NAMES = {
    "site.yml": ("site.yml", "site.yaml", "playbooks/site.yml", "playbooks/site.yaml"),
    "requirements.yml": ("requirements.yml", "requirements.yaml", "collections/requirements.yml"),
    "gitignore": (".gitignore",),
}
OTHER_INVENTORIES = re.compile(r"(?:inventory|inventories|hosts)(?:\.(?:ya?ml|ini|json|toml))?")
SETTING = re.compile(r"^[ \t]*\w+[ \t]*[=:]", re.MULTILINE)
# ansible.cfg has no quoting. It splits this value at commas, and expands variables in it.
FITS_ANSIBLE_CFG = re.compile(r"[\w.+-]+")


class ProjectFolder:
    def __init__(self, context: Context) -> None:
        self._context = context
        # Not `playbook_dir`, which is the collection's own folder.
        self.root = Path.cwd()
        self.inventory = self.root / INVENTORY_FILE
        self._config = self.root / "ansible.cfg"

    @cached_property
    def has_other_inventory(self) -> bool:
        """Whether the user keeps an inventory under another name, beside which an inventory.yml would mislead."""
        if self._context.controller.host_names() - {"localhost"} and self.inventory.resolve() not in self._sources:
            return True
        names = (path.name for path in self.root.iterdir())
        return not lexists(self.inventory) and any(map(OTHER_INVENTORIES.fullmatch, names))

    @property
    def has_unedited_inventory(self) -> bool:
        """Whether inventory.yml may be replaced. It is in use once another source gives its hosts a role."""
        groups = self._context.variables.get("groups") or {}
        return skeleton.is_unedited(self.inventory) and not groups.get("talos_controlplane")

    def missing_files(self, inventory: Path) -> dict[Path, str]:
        """Return the files that make `ansible-playbook site.yml` run with this inventory, and that are not there."""
        if self._context.controller.under_awx:
            return {}
        files = {
            self.root / names[0]: skeleton.text_of(source)
            for source, names in USUAL_NAMES.items()
            if not any(lexists(self.root / name) for name in names)
        }
        if self._can_add_config(inventory):
            files[self._config] = skeleton.ansible_cfg(inventory.name)
        return files

    def add(self, files: Mapping[Path, str]) -> list[Path]:
        """Write those of the files that do not exist, and return them."""
        missing = [path for path in files if not lexists(path)]
        if self._context.check_mode:
            return missing
        return [path for path in missing if write_new(path, files[path], PUBLIC)]

    def report(self, written: list[Path]) -> None:
        if written:
            verb = "Would write" if self._context.check_mode else "Wrote"
            self._context.controller.say(f"{verb} {', '.join(map(self.name_of, written))}.")
        if self._config in written and self._is_world_writable:
            cause = "Ansible ignores it, because anybody may write to its folder"
            remedy = f"Run `chmod o-w {shlex.quote(str(self.root))}`, or name the inventory with -i in every command."
            self._context.controller.warn(str(Problem("ansible.cfg", cause, remedy)))
        if written and self._own_config and not lexists(self._config):
            self._context.controller.say(f"There is no ansible.cfg here, because it would hide {self._own_config}.")

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def site_command(self, inventory: Path, *options: str) -> str:
        """Return the command that runs site.yml with this inventory. Call it before any file is written."""
        own_site = any(lexists(self.root / name) for name in USUAL_NAMES["site.yml"])
        is_ours = not own_site or "bronze.talos.site" in _content(self.root / "site.yml")
        playbook = "site.yml" if is_ours and inventory.parent == self.root else "bronze.talos.site"
        return f"`{shlex.join(['ansible-playbook', playbook, *self._inventory_option(inventory), *options])}`"

    def _inventory_option(self, inventory: Path) -> Iterator[str]:
        environment = self._context.controller.environment
        if self._can_add_config(inventory):
            is_default = not self._is_world_writable and not environment.get("ANSIBLE_CONFIG")
        else:
            is_default = inventory.resolve() in self._context.controller.default_inventories()
        if not is_default:
            yield from ("-i", self.name_of(inventory))

    def _can_add_config(self, inventory: Path) -> bool:
        if lexists(self._config) or self._own_config or self.has_other_inventory:
            return False
        if self._context.controller.environment.get("ANSIBLE_INVENTORY"):
            return False
        return inventory.parent == self.root and bool(FITS_ANSIBLE_CFG.fullmatch(inventory.name))

    @cached_property
    def _own_config(self) -> str | None:
        """Ansible reads one config file only. That of a distribution has nothing but comments."""
        in_use = self._context.variables.get("ansible_config_file")
        return in_use if in_use and SETTING.search(_content(Path(in_use))) else None

    @property
    def _sources(self) -> list[Path]:
        return [Path(each).resolve() for each in self._context.variables.get("ansible_inventory_sources") or ()]

    @property
    def _is_world_writable(self) -> bool:
        return bool(self.root.stat().st_mode & stat.S_IWOTH)


def _content(path: Path) -> str:
    try:
        return as_text(path.read_bytes())
    except OSError:
        return ""
