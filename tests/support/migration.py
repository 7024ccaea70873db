"""Adopting and importing, which start from a working directory that has no inventory."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster.context import Context
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.offline_render import render_offline
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.modules import talos_import
from support.in_process import PlainController, open_context
from support.lab import lab_in
from support.project import Project


class BareProject(Project):
    """Passes no `--inventory` until there is one."""

    def command(self, playbook, *options, **variables):
        command = super().command(playbook, *options, **variables)
        return command if self.inventory.exists() else [command[0], *command[3:]]


def migrate(directory, source, *, check_mode=False, environment=None, **variables):
    """The result of an adoption or an import, run in this folder, with the `warnings` that it gave."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    lab = lab_in(directory)
    with TemporaryDirectory() as scratch, chdir(directory):
        controller = PlainController(Path(scratch), [])
        controller.environment |= environment or {}
        context = Context(
            PRESETS,
            controller,
            lab.transport if lab else Transport(),
            Redactor(),
            check_mode,
            False,
            "cluster",
            "localhost",
            variables,
            [],
            lambda scope: [],
        )
        result = talos_import.run({"source": source}, context)
    return {**result, "warnings": controller.warnings}


def files_in(directory):
    """Each file's text, by its relative path."""
    paths = sorted(path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


def host_variables(directory):
    """What Ansible would give each host."""
    top = yaml.safe_load((Path(directory) / "inventory.yml").read_text())["all"]
    return {
        name: {**top["vars"], **group.get("vars", {}), **own}
        for group in top["children"].values()
        for name, own in group["hosts"].items()
    }


def rendered(directory):
    session = open_context(directory).session
    return {node.name: each.config for node, each in render_offline(session, session.cluster.nodes).configs.items()}


def rendered_by_ansible(project):
    project.run("render")
    return {path.stem: MachineConfig(path.read_text()) for path in (project.cluster_dir / "out" / "configs").iterdir()}
