"""What the scenario needs to know of the inventory. Ansible evaluates it, since any value may be a template."""

import json
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from conformance.environment import VENV_BIN, for_playbooks
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.options import CHECKOUT

READER = CHECKOUT / "molecule" / "conformance" / "read_inventory.yml"
DEFAULT_WAIT = 600


class Host(BaseModel):
    name: str
    is_controlplane: bool
    address: str
    maintenance_address: str
    talos: str


class Inventory(BaseModel):
    source: Path
    project: Path
    collections_path: list[str]
    name: str
    endpoint: str
    kubernetes: str
    contract: str
    cluster_dir: Path
    allow: list[str]
    wait_seconds: int
    hosts: list[Host]

    @property
    def controlplanes(self) -> list[Host]:
        return [host for host in self.hosts if host.is_controlplane]

    @property
    def workers(self) -> list[Host]:
        return [host for host in self.hosts if not host.is_controlplane]

    @property
    def server(self) -> tuple[str, int]:
        parts = urlsplit(self.endpoint)
        return parts.hostname or "", parts.port or 443


def read(folder: RunFolder, source: Path, project: Path) -> Inventory:
    answer = folder.state / "hosts.json"
    variables = folder.state / "reader.json"
    variables.write_text(json.dumps({"conformance_answer": {"__ansible_unsafe": str(answer)}}))
    result = subprocess.run(
        [VENV_BIN / "ansible-playbook", "--inventory", source, READER, "--extra-vars", f"@{variables}"],
        cwd=project,
        env=for_playbooks(folder) | {"ANSIBLE_STDOUT_CALLBACK": "default"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode or not answer.exists():
        raise Failure(f"Ansible found no Talos hosts that it can evaluate in {source}:\n{result.stdout.strip()}")
    return from_hosts(json.loads(answer.read_text()), source, project)


def from_hosts(hosts: list[dict[str, Any]], source: Path, project: Path) -> Inventory:
    names = sorted({host["cluster"] for host in hosts})
    if len(names) != 1:
        raise Failure(f"{source} has the clusters {', '.join(names)}. Give an inventory that has only one.")
    first = next((host for host in hosts if host["is_controlplane"]), None)
    if first is None:
        raise Failure(f"{source} has no host in the group talos_controlplane.")
    allow = first["allow"]
    if isinstance(allow, str):
        allow = allow.replace(",", " ").split()
    return Inventory(
        source=source,
        project=project,
        collections_path=first["collections_path"],
        name=names[0],
        endpoint=first["endpoint"],
        kubernetes=f"v{first['kubernetes'].removeprefix('v')}",
        contract=f"v{first['contract'].removeprefix('v')}",
        cluster_dir=project / Path(first["cluster_dir"] or f"clusters/{names[0]}").expanduser(),
        allow=allow,
        wait_seconds=first["wait_seconds"] or DEFAULT_WAIT,
        hosts=[Host.model_validate(host | {"talos": f"v{host['talos'].removeprefix('v')}"}) for host in hosts],
    )
