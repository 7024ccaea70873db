"""The user's inventory, as Ansible reads it."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.layout import LabError
from lab.rehearsal.patches import Patches

CHART_VARIABLES = {"cilium": "talos_cilium", "argo-cd": "talos_argocd", "flux2": "talos_flux"}
VALUES = (
    "ansible_host",
    *"talos_cluster_name talos_cluster_dir talos_endpoint talos_version talos_config_contract talos_patches".split(),
    *"talos_maintenance_address talos_install_disk talos_storage_preset talos_storage_disk_selector".split(),
    *"talos_schematic talos_secure_boot talos_installer_image talos_encrypt_secrets".split(),
    *"talos_backup_dir talos_credentials_dir talos_cni talos_gitops talos_machine_uuid talos_machine_mac".split(),
    *(f"{prefix}_{name}" for prefix in CHART_VARIABLES.values() for name in ("version", "chart")),
)
# These are never evaluated, since a lookup in one of them would fetch a real secret.
CREDENTIALS = ("talos_secrets", "talos_talosconfig", "talos_kubeconfig", "talos_linkerd_trust_anchor")
FINGERPRINT = "talos_cert_fingerprint"
FLAGS = (*CREDENTIALS, FINGERPRINT, "talos_gitops_path")
# The options of Ansible's commands that bear on the inventory, each with its other spellings.
OPTIONS = {
    "--inventory": ("-i", "--inventory-file"),
    "--extra-vars": ("-e",),
    "--vault-id": (),
    "--vault-password-file": ("--vault-pass-file",),
}


@dataclass(frozen=True)
class Host:
    name: str
    folder: Path
    # Those of VALUES and of FLAGS that are set.
    values: Mapping[str, Any]
    flags: Sequence[str]
    patches: Patches

    def text(self, variable: str) -> str:
        return str(self.values.get(variable, "")).strip()

    @property
    def cluster(self) -> str:
        return self.text("talos_cluster_name")

    @property
    def address(self) -> str:
        return (self.text("ansible_host") or self.name).lower()


@dataclass(frozen=True)
class Inventory:
    # Control planes come first.
    hosts: Sequence[Host]
    bundles: Sequence[Path]
    callback_path: Sequence[str]
    # Where a collection that was installed from its tarball keeps its charts.
    chart_folders: Sequence[Path]

    def hosts_of(self, cluster: str | None) -> list[Host]:
        names = list(dict.fromkeys(host.cluster for host in self.hosts))
        if "" in names:
            nameless = ", ".join(host.name for host in self.hosts if not host.cluster)
            raise LabError(f"talos_cluster_name is not set for {nameless}")
        if cluster and cluster not in names:
            raise LabError(f"the inventory has no cluster {cluster}; it has {', '.join(names) or 'none'}")
        if not cluster and len(names) > 1:
            raise LabError(
                f"the inventory has the clusters {', '.join(names)}, and a rehearsal simulates one. "
                "Choose it with --cluster NAME, and --limit the playbook to its hosts"
            )
        return [host for host in self.hosts if cluster in (None, host.cluster)]


def ansible_options(command: Sequence[str]) -> Iterator[str]:
    """Yield the options with which Ansible reads the inventory as this command will."""
    if Path(command[0]).name not in ("ansible", "ansible-playbook", "ansible-inventory"):
        return
    parser = argparse.ArgumentParser(prog=command[0], add_help=False)
    for option, spellings in OPTIONS.items():
        parser.add_argument(option, *spellings, action="append", default=[], dest=option)
    parser.add_argument("-J", "--ask-vault-password", "--ask-vault-pass", action="store_true", dest="asks")
    # The other short options, so that a group such as `-vi` is understood.
    parser.add_argument(*(f"-{letter}" for letter in "vbkKCD"), action="count")
    parser.add_argument(*(f"-{letter}" for letter in "ltfucTMma"))
    given = vars(parser.parse_known_args(command[1:])[0])
    for option in OPTIONS:
        yield from (f"{option}={value}" for value in given[option])
    if given["asks"]:
        yield "--ask-vault-password"


def read(project: Path, command: Sequence[str], sources: Sequence[str]) -> Inventory:
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "request.json"), Path(folder, "answer.json")
        request.write_text(json.dumps({"values": VALUES, "flags": FLAGS, "answer": str(answer)}))
        settings = {
            "ANSIBLE_ACTION_PLUGINS": str(Path(__file__).with_name("action_plugins")),
            "LAB_INVENTORY_REQUEST": str(request),
        }
        if sources:
            settings["ANSIBLE_INVENTORY"] = ",".join(sources)
        task = ["localhost", "--module-name=lab_inventory", f"--playbook-dir={project}"]
        done = subprocess.run(
            [_ansible(command), *task, *ansible_options(command)],
            cwd=project,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode or not answer.exists():
            raise LabError(f"Ansible cannot read the inventory of {project}:\n{done.stdout.strip()}")
        found = json.loads(answer.read_text())
    hosts = [_host(each) for each in found["hosts"]]
    if not hosts and "Failed to parse inventory" in done.stdout:
        raise LabError(f"Ansible cannot read the inventory of {project}:\n{done.stdout.strip()}")
    bundles, charts = ([Path(path) for path in found[key]] for key in ("bundles", "chart_folders"))
    return Inventory(hosts, bundles, found["callback_path"], charts)


def _ansible(command: Sequence[str]) -> Path:
    """Prefer the Ansible that the command will run, since that one has the project's collections."""
    beside = Path(command[0]).with_name("ansible")
    if "/" in command[0] and beside.is_file():
        return beside.absolute()
    if found := shutil.which("ansible"):
        return Path(found)
    raise LabError("ansible is not on PATH; install ansible-core, or activate the environment that has it")


def _host(found: Mapping[str, Any]) -> Host:
    inline = found["values"].get("talos_patches", [])
    texts = dict(found["patches"])
    is_list_of_patches = isinstance(inline, list) and not all(
        isinstance(each, dict) and "op" in each for each in inline
    )
    for index, patch in enumerate(inline if is_list_of_patches else [inline]):
        texts[f"talos_patches[{index}]"] = patch if isinstance(patch, str) else json.dumps(patch)
    return Host(found["name"], Path(found["folder"]), found["values"], found["flags"], Patches(texts))
