"""The working directory as an Ansible project: which files it lacks, and how its playbooks are run."""

import re
import shlex
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from os.path import lexists
from pathlib import Path

from ..._base.errors import Problem, name_some
from ..._base.text import text_if_readable
from ..._clients.files import PUBLIC, write_new
from ..._inventory.cluster import ClusterFolder
from ..context import Context
from . import skeleton
from .user_config import UserConfig, read_user_config

INVENTORY_FILE = "inventory.yml"
# Each file of the skeleton, and the names under which a project may have it already. The first is ours.
USUAL_NAMES = {
    "site.yml": ("site.yml", "site.yaml", "playbooks/site.yml", "playbooks/site.yaml"),
    "requirements.yml": ("requirements.yml", "requirements.yaml", "collections/requirements.yml"),
    "gitignore": (".gitignore",),
}
OTHER_INVENTORIES = re.compile(r"(?:inventory|inventories|hosts)(?:\.(?:ya?ml|ini|json|toml))?")
# Each of these wins over the project's ansible.cfg.
OVERRIDING = ("ANSIBLE_CONFIG", "ANSIBLE_INVENTORY")
# ansible.cfg has no quoting. It splits this value at commas, and expands variables in it.
FITS_ANSIBLE_CFG = re.compile(r"[\w.+-]+")


class ProjectFolder:
    def __init__(self, context: Context, *, is_new: bool = False) -> None:
        """With `is_new` the user has asked for a project, which then hides their usual config file and inventory."""
        self._context = context
        self._is_new = is_new
        # Not `playbook_dir`, which is the collection's own folder.
        self.root = Path.cwd()
        self.inventory = self.root / INVENTORY_FILE
        self._config = self.root / "ansible.cfg"

    @cached_property
    def has_other_inventory(self) -> bool:
        """Whether the user keeps an inventory under another name, beside which an inventory.yml would mislead."""
        controller, sources = self._context.controller, self._sources
        if self._is_new and not lexists(self._config):
            usual = controller.default_inventories()
            sources = [each for each in sources if each not in usual or each.is_relative_to(self.root)]
        if controller.host_names() - {"localhost"} and sources and self.inventory.resolve() not in sources:
            return True
        names = (path.name for path in self.root.iterdir())
        return not lexists(self.inventory) and any(map(OTHER_INVENTORIES.fullmatch, names))

    @property
    def has_unedited_inventory(self) -> bool:
        """Whether inventory.yml may be replaced. It is in use once its hosts have roles or its cluster has keys."""
        groups = self._context.variables.get("groups") or {}
        folder = self._drafted_cluster
        return folder is not None and not folder.secrets_files and not groups.get("talos_controlplane")

    def has_draft_of_other_cluster(self, folder: ClusterFolder) -> bool:
        return self._drafted_cluster != folder and bool(skeleton.drafted_hosts(text_if_readable(self.inventory)))

    @property
    def _drafted_cluster(self) -> ClusterFolder | None:
        """The folder of the cluster that an unedited inventory.yml describes."""
        if not (stated := skeleton.cluster_of_unedited(self.inventory)):
            return None
        return ClusterFolder(self.root / stated.get("talos_cluster_dir", f"clusters/{stated['talos_cluster_name']}"))

    def warn_of_dropped_hosts(self, new_inventory: str) -> None:
        """Call this before inventory.yml is replaced."""
        kept = skeleton.drafted_hosts(new_inventory)
        if dropped := [name for name in skeleton.drafted_hosts(text_if_readable(self.inventory)) if name not in kept]:
            cause = f"the new one lacks {name_some(dropped)} of the earlier draft"
            remedy = "If you need them, run discover with their addresses too."
            self._context.controller.warn(str(Problem(INVENTORY_FILE, cause, remedy)))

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
            files[self._config] = skeleton.ansible_cfg(
                inventory.name, self._user_config.needed if self._user_config else {}
            )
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
        if self._config in written:
            self._report_config()
        elif written and self._user_config and not lexists(self._config) and not self._is_new:
            hidden = self._user_config.path
            self._context.controller.say(f"There is no ansible.cfg here, because it would hide {hidden}.")

    def _report_config(self) -> None:
        if self._is_world_writable:
            cause = "Ansible ignores it, because anybody may write to its folder"
            remedy = f"Run `chmod o-w {shlex.quote(str(self.root))}`, or name the inventory with -i in every command."
            self._context.controller.warn(str(Problem("ansible.cfg", cause, remedy)))
        for name in filter(self._context.controller.environment.get, OVERRIDING):
            remedy = f"Run `unset {name}`, or name the inventory with -i in every command."
            self._context.controller.warn(str(Problem("ansible.cfg", f"{name} wins over it", remedy)))
        if hidden := self._user_config:
            kept = ", ".join(hidden.needed) or "none"
            cause = f"Ansible reads it instead of {hidden.path} in this folder. Settings taken from there: {kept}"
            self._context.controller.warn(str(Problem("ansible.cfg", cause, "Copy any others that you need.")))

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def site_command(self, inventory: Path, *options: str) -> str:
        """Return the command that runs site.yml with this inventory. Call it before any file is written."""
        own_site = any(lexists(self.root / name) for name in USUAL_NAMES["site.yml"])
        is_ours = not own_site or "bronze.talos.site" in text_if_readable(self.root / "site.yml")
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
        if lexists(self._config) or self.has_other_inventory:
            return False
        if not self._is_new and (self._user_config or self._context.controller.environment.get("ANSIBLE_INVENTORY")):
            return False
        return inventory.parent == self.root and bool(FITS_ANSIBLE_CFG.fullmatch(inventory.name))

    @cached_property
    def _user_config(self) -> UserConfig | None:
        in_use = self._context.variables.get("ansible_config_file")
        return read_user_config(Path(in_use)) if in_use else None

    @property
    def _sources(self) -> list[Path]:
        return [Path(each).resolve() for each in self._context.variables.get("ansible_inventory_sources") or ()]

    @property
    def _is_world_writable(self) -> bool:
        return bool(self.root.stat().st_mode & stat.S_IWOTH)
