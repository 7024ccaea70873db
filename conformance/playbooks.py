"""Running the collection's playbooks on the copy of the cluster folder, each first with --check."""

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Any

from conformance.environment import VENV_BIN, for_playbooks
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.gaps import Notice
from conformance.inventory import Inventory

# These would bring in the user's secrets, write to their folders, or wait for workloads that this cluster lacks.
UNSET = """talos_secrets talos_talosconfig talos_kubeconfig talos_linkerd_trust_anchor talos_backup_dir
talos_backup_recipients talos_backup_identity talos_credentials_dir talos_before_node_tasks talos_after_node_tasks
talos_start_tasks talos_finish_tasks talos_after_backup_tasks talos_power_on_tasks talos_metrics_file talos_clusters
talos_gates talos_window_end talos_windows""".split()
LINES_SHOWN = 15


def isolating_variables(folder: RunFolder) -> dict[str, Any]:
    return {**dict.fromkeys(UNSET), "talos_cluster_dir": str(folder.cluster), "talos_encrypt_secrets": False}


class Playbooks:
    def __init__(
        self, folder: RunFolder, inventory: Inventory, allow: Sequence[str], versions: Mapping[str, str]
    ) -> None:
        self._folder, self._inventory, self._versions = folder, inventory, versions
        self._allow = [*inventory.allow, *allow]
        self.notices: list[Notice] = []
        # Only the runs count, and not their plans.
        self.seconds = 0.0

    def run(self, playbook: str, *, downtime: bool = False, **variables: Any) -> None:
        code, output = self.attempt(playbook, downtime=downtime, **variables)
        if code:
            raise Failure(f"{playbook} failed:\n{last_lines(output)}")

    def attempt(self, playbook: str, *, downtime: bool = False, **variables: Any) -> tuple[int, str]:
        """Return the exit code and the output of the run. Its plan must succeed."""
        allow = {*self._allow, "downtime"} if downtime else set(self._allow)
        variables = {**self._versions, **variables, "talos_allow": sorted(allow)}
        code, plan = self._call(playbook, variables, "--check")
        if code:
            raise Failure(f"{playbook} --check failed:\n{last_lines(plan)}")
        self.notices.append(Notice.of(plan, time.time()))
        began = time.monotonic()
        result = self._call(playbook, variables)
        self.seconds += time.monotonic() - began
        return result

    def _call(self, playbook: str, variables: Mapping[str, Any], *flags: str) -> tuple[int, str]:
        self._folder.log(" ".join(["$", playbook, *flags, json.dumps(variables)]))
        file = self._folder.state / "variables.json"
        everything = {**isolating_variables(self._folder), **variables}
        file.write_text(json.dumps({name: _literal(value) for name, value in everything.items()}))
        search_path = os.pathsep.join([str(self._folder.collections), *self._inventory.collections_path])
        settings = {"ANSIBLE_COLLECTIONS_PATH": search_path, "ANSIBLE_STDOUT_CALLBACK": "bronze.talos.progress"}
        arguments = ["--inventory", str(self._inventory.source), f"bronze.talos.{playbook}", "--extra-vars", f"@{file}"]
        lines = []
        with subprocess.Popen(
            [str(VENV_BIN / "ansible-playbook"), *arguments, *flags],
            cwd=self._inventory.project,
            env=for_playbooks(self._folder) | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                self._folder.log(line.rstrip())
        return process.returncode, "".join(lines)


def last_lines(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-LINES_SHOWN:])


def _literal(value: Any) -> Any:
    """Ansible would take braces in a path for a template."""
    return {"__ansible_unsafe": value} if isinstance(value, str) else value
