"""The collection's modules without Ansible around them, which saves its start-up in tests of many cases."""

import os
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.bronze.talos.plugins.module_utils._base.text import read_file
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster.context import Context
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.module_utils._inventory.hosts import InventoryHost
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.plugin_utils._action import argument_spec
from support.lab import lab_in, programs_path


class PlainController:
    """No Vault and no templates: those are Ansible's, and are tested through ansible-playbook."""

    under_awx = False
    forks = 10
    pid = os.getpid()

    def __init__(self, directory, hosts):
        self.scratch = Path(tempfile.mkdtemp(dir=directory, prefix="run-"))
        self.run_id = self.scratch.name
        self.environment = {
            **os.environ,
            "PATH": programs_path(),
            "XDG_CACHE_HOME": str(directory / "home" / ".cache"),
        }
        self.hosts = hosts
        self.said, self.warnings = [], []
        self.say, self.warn = self.said.append, self.warnings.append

    def read(self, path):
        return read_file(path)

    def task_file_error(self, path):
        return None

    def resolve(self, address):
        return address

    def default_inventories(self):
        return []

    def explain(self, error):
        return str(error)

    def as_failure(self, error):
        raise error

    def group_names(self):
        return {group for host in self.hosts for group in host.groups}

    def host_names(self):
        return {host.name for host in self.hosts}

    def hosts_in(self, group):
        return [host.name for host in self.hosts if group in host.groups]

    def variables(self, host):
        return next(each.variables for each in self.hosts if each.name == host)


def read_inventory(path, overrides):
    """An inventory of `all.vars` and one level of groups, as the lab writes it."""
    top = yaml.load(path.read_text(), yaml.CSafeLoader)["all"]
    hosts = []
    for group, content in top["children"].items():
        for name, own in ((content or {}).get("hosts") or {}).items():
            variables = {**top["vars"], **content.get("vars", {}), **(own or {}), **overrides}
            variables.setdefault("talos_cluster_dir", str(path.parent / "clusters" / variables["talos_cluster_name"]))
            hosts.append(InventoryHost(name, ("all", group), variables))
    return hosts


def open_context(directory, host=None, *, check_mode=False, limit=None, presets=PRESETS, **variables):
    """A new run on the inventory in this folder. Use `.session` for operations, and `.close()` after a write."""
    hosts = read_inventory(Path(directory) / "inventory.yml", variables)
    lab = lab_in(directory)
    own = next(each for each in hosts if host in (None, each.name))
    return Context(
        presets=presets,
        controller=PlainController(Path(directory), hosts),
        transport=lab.transport if lab else Transport(),
        redactor=Redactor(),
        check_mode=check_mode,
        shows_diff=False,
        scope="cluster",
        host=own.name,
        variables=own.variables,
        play_hosts=limit or [each.name for each in hosts],
        read_hosts=lambda scope: hosts,
    )


def run_module(directory, name, host=None, options=None, *, warnings=None, **keywords):
    """The module's result. A failure is raised, as the TalosError that the action base would report.

    What it warns of is added to the list `warnings`. Options may follow the name, as in `cni step=sync`.
    """
    name, *pairs = name.split()
    options = dict(pair.split("=") for pair in pairs) | (options or {})
    module = import_module(f"ansible_collections.bronze.talos.plugins.modules.{name}")
    validation = ArgumentSpecValidator(argument_spec(module)).validate(options)
    assert not validation.error_messages
    params = validation.validated_parameters
    standing_in = getattr(module, "OPTION_VARIABLES", {})
    keywords |= {variable: params[option] for option, variable in standing_in.items() if params[option] is not None}
    lab = lab_in(directory)
    with lab.process() if lab else nullcontext():
        context = open_context(directory, host, **keywords)
        try:
            return {"changed": False, **module.run(params, context)}
        finally:
            context.close()
            if warnings is not None:
                warnings += context.controller.warnings
