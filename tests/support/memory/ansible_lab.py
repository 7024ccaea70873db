"""Connecting a run in the test's process to a lab in memory: its transport, its clock, helm and the Lease keeper."""

import json
import shlex
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from ansible.executor import task_executor
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ansible_collections.bronze.talos.plugins.module_utils._base.certificates import ClientIdentity
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import Kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record import lease_keeper
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.lease import Lease
from ansible_collections.bronze.talos.plugins.plugin_utils import _action, _controller
from lab.seam import KubeError

EXECUTE_MODULE = ActionBase._execute_module


def lab_attributes(lab, process):
    """Return the attributes to replace, each as (owner, name, value). An offline playbook needs no lab."""
    attributes = [(_controller, "run_pid", lambda: process.pid), (_action, "end_with_the_run", lambda: None)]
    if lab is None:
        return attributes
    clock = Interruptible(lab.clock, process, ["sleep"])
    # For `until` with its `delay`.
    ansible_time = SimpleNamespace(time=time.time, sleep=clock.sleep)
    keepers = LeaseKeepers(lab, process)
    return [
        *attributes,
        (_action.TalosAction, "transport", Interruptible(lab.transport, process, ["call_talos"])),
        (_action.TalosAction, "clock", clock),
        (lease_keeper, "subprocess", SimpleNamespace(**{**vars(subprocess), "run": keepers.start})),
        (task_executor, "time", ansible_time),
        # For the module `pause`. Ansible loads a copy of its own of that plugin, which a patch would not reach.
        (Display, "prompt_until", lambda *_, seconds=None, **__: clock.sleep(seconds or 0) or b""),
        (ActionBase, "_execute_module", _routing_helm(lab)),
    ]


class Interruptible:
    """A proxy that gives the test its turn after each call of the named methods."""

    def __init__(self, target, process, methods):
        self._target, self._process, self._methods = target, process, methods

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return partial(self._call, value) if name in self._methods else value

    def _call(self, method, *arguments, **keywords):
        result = method(*arguments, **keywords)
        self._process.checkpoint()
        return result


class LeaseKeepers:
    """Does on the virtual clock what the background process `lease_renewal` does, from the same request."""

    def __init__(self, lab, process):
        self._lab, self._process = lab, process
        self._running = {}

    def start(self, command, **options):
        request = json.loads(options["input"])
        pid_file = Path(request["pid_file"])
        pid_file.write_text(str(self._process.pid))
        identity = ClientIdentity(**{part: pem.encode() for part, pem in request["identity"].items()})
        api = Kubernetes(self._lab.transport, request["endpoint"], lambda: request["servers"], identity, lambda: None)
        lease = Lease(api, request["holder"], request["run_pid"], request["duration"])

        def renew():
            if pid_file.exists():
                with suppress(TalosError):
                    lease.renew()

        if pid_file in self._running:
            self._running[pid_file].cancel()
        self._running[pid_file] = self._lab.clock.repeat(request["duration"] / 3, renew)
        return subprocess.CompletedProcess(command, 0, stderr="")


def _routing_helm(lab):
    def execute_module(action, module_name=None, module_args=None, *arguments, **keywords):
        if module_name != "kubernetes.core.helm":
            return EXECUTE_MODULE(action, module_name, module_args, *arguments, **keywords)
        # The module puts these paths on a command line, so they come quoted.
        values_files = [Path(path) for quoted in module_args["values_files"] for path in shlex.split(quoted)]
        release, namespace = module_args["release_name"], module_args["release_namespace"]
        try:
            lab.helm_install(Path(module_args["chart_ref"]), release, namespace, values_files)
        except KubeError as error:
            return {"failed": True, "msg": f"Failure when executing Helm command. Exited 1.\nstderr: {error}"}
        return {"changed": True}

    return execute_module
