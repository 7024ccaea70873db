"""The work of each playbook as calls of its modules, in one run. That costs less than half of what Ansible does."""

import json
import pkgutil
import signal
import subprocess
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from unittest import mock

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.bronze.talos.plugins import modules
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record import lease_keeper
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.plugin_utils._action import argument_spec
from support.in_process import open_context
from support.memory.ansible_lab import LeaseKeepers
from support.memory.lab import Killed
from support.project import Run

_argument_spec = cache(argument_spec)


class TaskFailed(Exception):
    pass


class Play:
    """Its tasks share a scratch folder and a Lease, and their output is masked, as in a run of Ansible."""

    def __init__(self, lab, command, variables, on_progress):
        self.lab = lab
        self._context = open_context(lab.directory, check_mode=command.check, limit=command.limit, **variables)
        self._on_progress = on_progress
        self._lines, self._changes = [], 0
        # The first host of the play, until a task names a better one.
        self.delegate = next(host.name for host in self._context.hosts if host.name in self._context.play_hosts)

    def run(self, tasks):
        # The Lease names a process, by which the next run can tell that this one is dead.
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stand_in, self.lab.process():
            self._context.controller.pid = stand_in.pid
            keepers = LeaseKeepers(self.lab, stand_in)
            with mock.patch.object(lease_keeper, "subprocess", mock.Mock(wraps=subprocess, run=keepers.start)):
                code = self._exit_code(tasks)
        return Run(code, "\n".join([*self._lines, f"all : ok=1 changed={self._changes}"]))

    def _exit_code(self, tasks):
        with suppress(Killed):
            try:
                tasks(self)
            except TaskFailed:
                self.task("talos_lock", state="released")
                return 2
            return 0
        return -signal.SIGKILL

    def task(self, module, host=None, /, *, hosts=None, **options):
        """Return the module's result. `hosts` are those of the task's play."""
        redactor, shared = Redactor(), self._context
        controller = copy(shared.controller)
        controller.say = controller.warn = lambda message: self._print(redactor.mask(message))
        own = next(each for each in shared.hosts if each.name == (host or self.delegate))
        plugin = import_module(f"{modules.__name__}.{module}")
        validation = ArgumentSpecValidator(_argument_spec(plugin)).validate(options)
        assert not validation.error_messages
        context = replace(shared, controller=controller, redactor=redactor, host=own.name, variables=own.variables)
        context = replace(
            context, scope=getattr(plugin, "SCOPE", "node"), play_hosts=hosts or shared.play_hosts, _opened=[]
        )
        try:
            result = plugin.run(validation.validated_parameters, context)
        except TalosError as error:
            result = {"failed": True, "msg": str(error)}
        finally:
            context.close()
        self.lab.scheduler.require_alive()
        result = redactor.mask(result)
        if result.get("failed"):
            self._lines.append(f"fatal: [{own.name}]: {module}: {result['msg']}")
            raise TaskFailed
        self._changes += bool(result.get("changed"))
        self._lines.append(f"ok: [{own.name}]: {module}: {json.dumps(result, default=str)}")
        return result

    def find(self, module="talos_clusters", **options):
        found = self.task(module, **options)
        (self.delegate,) = found["delegates"]
        return found

    def side_by_side(self, module, hosts):
        self.lab.clock.run_together([partial(self.task, module, host, hosts=hosts) for host in hosts], len(hosts))

    def _print(self, message):
        self._lines.append(message)
        for line in message.splitlines():
            self._on_progress(line)


def _site(play):
    found = play.find("talos_plan", purpose="apply")
    nodes, together = found["targets"], found["together"]
    waves = [rest for wave in found["waves"] if (rest := [host for host in wave if host not in together])]
    play.task("talos_secrets")
    play.task("talos_credentials", admin_files=True)
    play.task("talos_lock")
    for wave in waves:
        play.side_by_side("talos_patch", wave)
    if together:
        play.task("talos_patch_together", together[0], hosts=together)
    # The other tasks have work only with Cilium, a GitOps controller or Linkerd.
    if play.task("talos_bootstrap", nodes=nodes)["running"]:
        play.task("talos_lock")
        play.task("cni", step="protect_record")
        play.task("cni", step="wait", nodes=nodes, restarted=[host for wave in waves for host in wave])
        play.task("node_metadata", nodes=nodes)
        play.task("longhorn_disk_register", nodes=nodes, allow_waiting=True)
    play.task("talos_lock", state="released")


def _operation(name, play):
    play.task("talos_operation", name=name)


def _rollout(name, play):
    play.task("talos_lock")
    _operation(name, play)
    play.task("talos_lock", state="released")


def _restore(play):
    _operation("restore", play)
    play.task("talos_credentials", admin_files=True)


def _resume(play):
    for host in play.find(require_nodes=True)["targets"]:
        play.task("talos_lock", host)
        play.task("node_drain", host, state="uncordoned")
        play.task("node_guards", host, state="restored")
        play.task("talos_maintenance", host, phase="end")
    play.task("talos_lock", state="released")


def _power(module, play):
    play.task(module, nodes=play.find()["targets"])


def _single_task(module, play):
    play.task(module)


TASKS = {
    "site": _site,
    "restore": _restore,
    "resume": _resume,
    **{name: partial(_rollout, name) for name in ("upgrade", "reboot", "rollback", "reinstall")},
    **{name: partial(_operation, name) for name in ("evacuate", "remove", "replace_disk", "rotate", "destroy")},
    **{name: partial(_power, f"talos_{name}") for name in ("shutdown", "startup")},
    **{name: partial(_single_task, f"talos_{name}") for name in ("plan", "backup", "discover")},
    "status": partial(_single_task, "talos_info"),
}


def import_modules():
    for found in pkgutil.iter_modules(modules.__path__):
        _argument_spec(import_module(f"{modules.__name__}.{found.name}"))


def run_modules(lab, command, variables, on_progress):
    return Play(lab, command, variables, on_progress).run(TASKS[command.playbook])
