"""Report what the inventory says of each node. This runs in Ansible's Python, which may not have the lab."""

from __future__ import annotations

import codecs
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.inventory.helpers import sort_groups
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template

ROLE_GROUPS = ("talos_controlplane", "talos_worker")
PATCH_SUFFIXES = (".yaml", ".yml", ".json", ".j2")
BUNDLE = re.compile(r"^trustdinfo:", re.MULTILINE)
LARGEST_BUNDLE = 256 * 1024


class ActionModule(ActionBase):  # type: ignore[misc]
    """It evaluates only the variables in `values`. Of those in `flags` it tells only whether they are set."""

    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        request = json.loads(Path(os.environ["LAB_INVENTORY_REQUEST"]).read_text())
        self._texts: dict[Path, str] = {}
        names = dict.fromkeys(name for group in ROLE_GROUPS for name in task_vars["groups"].get(group, []))
        hosts = [self._host(name, request) for name in names]
        folders = {Path.cwd(), *(Path(host["folder"]) for host in hosts)}
        collections = [*constants.COLLECTIONS_PATHS, "collections", *sys.path]
        answer = {
            "hosts": hosts,
            "bundles": [str(path) for folder in folders for path in self._bundles(folder)],
            "chart_folders": [Path(each, "ansible_collections/bronze/talos/charts") for each in collections],
            "callback_path": constants.DEFAULT_CALLBACK_PLUGIN_PATH,
        }
        Path(request["answer"]).write_text(json.dumps(answer, default=str))
        return {}

    def _host(self, name: str, request: Mapping[str, Any]) -> dict[str, Any]:
        manager = self._task.get_variable_manager()
        host = manager._inventory.get_host(name)
        raw = manager.get_vars(play=self._task.get_play(), host=host, task=self._task)
        templar = self._templar.copy_with_new_env(available_variables=raw)
        values = {}
        for variable in request["values"]:
            try:
                value = templar.template(raw.get(variable))
            except AnsibleError as error:
                raise AnsibleActionFail(f"{variable} of {name} cannot be evaluated: {error.message}") from None
            if value not in (None, "", []):
                values[variable] = value
        cluster = str(values.get("talos_cluster_name", "")).strip()
        folder = Path(values.get("talos_cluster_dir") or Path("clusters", cluster)).expanduser().resolve()
        layers = [folder / "group_patches" / group.name for group in sort_groups(host.get_groups())]
        files = [path for layer in (*layers, folder / "host_patches" / name) for path in _patch_files(layer)]
        return {
            "name": name,
            "folder": str(folder),
            "values": values,
            "flags": [variable for variable in request["flags"] if raw.get(variable)],
            "patches": {str(path.relative_to(folder)): self._patch(path, templar) for path in files},
        }

    def _patch(self, path: Path, templar: Any) -> str | None:
        """Return None if it cannot be read. The reason could quote a secret, and the playbooks report it safely."""
        try:
            if path not in self._texts:
                self._texts[path] = _without_sops(self._read(path), path)
            if path.suffix.lower() != ".j2":
                return self._texts[path]
            result = templar.template(trust_as_template(self._texts[path]), escape_backslashes=False)
        except (AnsibleError, OSError, UnicodeError, subprocess.CalledProcessError):
            return None
        return result if isinstance(result, str) else json.dumps(result, default=str)

    def _read(self, path: Path) -> str:
        content = path.read_bytes()
        if content.startswith(b"$ANSIBLE_VAULT"):
            content = self._loader._vault.decrypt(content)
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")

    def _bundles(self, root: Path) -> Iterator[Path]:
        """Find secrets bundles under any name, such as the file behind a lookup. SOPS leaves their keys readable."""
        for folder, children, files in os.walk(root):
            if "pyvenv.cfg" in files or Path(folder).name in (".git", "ansible_collections", "node_modules"):
                children.clear()
                continue
            for path in (Path(folder, name) for name in files):
                with suppress(AnsibleError, OSError, UnicodeError):
                    if path.is_file() and path.stat().st_size < LARGEST_BUNDLE and BUNDLE.search(self._read(path)):
                        yield path


def _patch_files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in PATCH_SUFFIXES and not path.is_dir())
    hidden = (".", "#", "~")
    return sorted(path for path in found if not any(part.startswith(hidden) for part in path.relative_to(folder).parts))


def _without_sops(text: str, path: Path) -> str:
    if "ENC[AES256_GCM," not in text or not re.search(r'^sops:|"sops"\s*:', text, re.MULTILINE):
        return text
    return subprocess.run(["sops", "--decrypt", path], capture_output=True, text=True, check=True).stdout
