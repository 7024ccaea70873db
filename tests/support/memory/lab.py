"""A lab for one test, inside the test's process and on virtual time."""

import argparse
import fcntl
import json
import logging
import subprocess
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from pathlib import Path
from unittest import mock

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Program
from lab import control
from lab.__main__ import parser
from lab.layout import LabError
from lab.memory.killed import Killed
from lab.memory.scheduler import Process
from lab.memory.world import World
from lab.seam import KubeError
from support.lab import MEMORY_LABS, Lab, lab_in
from support.memory import pure_calls
from support.memory.ansible_process import step_unfinished_runs
from support.memory.clock import Executor, VirtualClock, yielding_flock
from support.memory.offline import remembering_run
from support.memory.transport import TALOSCTL_SECONDS, MemoryTransport

__all__ = ["Killed", "MemoryLab", "lab_in"]

PARSER = parser()
CREDENTIALS = argparse.ArgumentParser()
CREDENTIALS.add_argument("--token")
CREDENTIALS.add_argument("--client-certificate", type=Path)
POLL_SECONDS = 0.5


class MemoryLab(Lab):
    """While it is up, the collection's code in this process runs on its clock. `seed` decides the machines' IDs."""

    def __init__(self, directory, *, seed=0, **options):
        super().__init__(directory, **{**options, "real_gitops": False})
        self._seed = seed
        self._cleanup = ExitStack()

    def up(self):
        self.world = World(self._parse("up", *self._up_arguments()), self._seed)
        self.scheduler, layout = self.world.scheduler, self.world.layout
        self.transport, self.clock = MemoryTransport(self.world), VirtualClock(self.scheduler)
        self._cleanup.enter_context(_logging_to(layout.log))
        self._cleanup.callback(self.world.close)
        MEMORY_LABS[layout.root] = self
        self._cleanup.callback(MEMORY_LABS.pop, layout.root)
        self._cleanup.enter_context(clock.using(self.clock))
        self._cleanup.enter_context(mock.patch.object(Program, "run", remembering_run()))
        self._cleanup.enter_context(mock.patch.object(fcntl, "flock", yielding_flock(fcntl.flock, self.clock)))
        for owner, name, value in pure_calls.CACHED:
            self._cleanup.enter_context(mock.patch.object(owner, name, value))
        layout.lock.touch()
        return self

    def down(self):
        self._cleanup.close()

    @contextmanager
    def process(self):
        """Runs the block as one run of the collection, which `kill_after` can kill."""
        with clock.using(self.clock), self.scheduler.process() as process:
            yield process

    def run(self, coroutine, latency=0):
        """Runs a coroutine of the lab for the test itself, so it also works after a kill."""
        with self.scheduler.process():
            return self.scheduler.run(coroutine, latency)

    def sleep(self, seconds):
        with self.scheduler.process():
            self.scheduler.sleep(seconds)

    def wait_until(self, condition, what, seconds):
        deadline = self.clock.monotonic() + seconds
        while not (result := condition()):
            assert self.clock.monotonic() < deadline, f"gave up waiting for {what}"
            if not step_unfinished_runs():
                self.sleep(POLL_SECONDS)
        return result

    def command(self, name, *arguments):
        options = self._parse(name, *arguments)
        try:
            match name:
                case "calls":
                    return "\n".join(map(json.dumps, self.calls()))
                case "writes":
                    return str(self.world.journal.writes)
            return self.run(control.run_command(self.world.site, options)).strip()
        except (LabError, KubeError) as error:
            raise AssertionError(f"lab {name} failed:\nlab: {error}") from error

    def calls(self, rpc=None):
        return [call for call in self.world.journal.entries[self.world.layout.calls] if rpc in (None, call["rpc"])]

    def audit(self):
        return list(self.world.journal.entries[self.world.layout.harms])

    def kill_after(self, writes, pidfile=None):
        """The run that makes that write gets `Killed`, from it and from each later call and sleep; 0 disarms it.

        Code outside `process()` counts as one run, which this call brings back to life.
        """
        if self.scheduler.outermost.is_killed:
            self.scheduler.outermost = Process(self.scheduler)
        self.world.journal.kill_after(writes, Path())

    def executor(self):
        return Executor(self.scheduler)

    def api_error(self, *options):
        credentials, _ = CREDENTIALS.parse_known_args(map(str, options))
        headers = {"Authorization": f"Bearer {credentials.token}"} if credentials.token else {}
        certificate = credentials.client_certificate and credentials.client_certificate.read_bytes()
        status, _, body = self.run(self.world.site.kubernetes.serve("GET", "/api", headers, None, certificate))
        if status == HTTPStatus.UNAUTHORIZED:
            return "error: You must be logged in to the server (Unauthorized)"
        return "" if status == HTTPStatus.OK else body.decode()

    def talosctl(self, *arguments):
        program = self._own_talosctl.resolve()
        argv = [str(each) for each in arguments]
        code, stdout, stderr = self.run(self.world.talosctl(program, argv, {}), TALOSCTL_SECONDS)
        return subprocess.CompletedProcess(argv, code, stdout.decode(errors="replace"), stderr.decode())

    def kubectl(self, *arguments, stdin=None, check=True):
        argv = [str(each) for each in arguments]
        code, stdout, stderr = self.run(self.world.site.kubernetes.kubectl(argv, stdin))
        assert not (check and code), f"kubectl {' '.join(argv)} failed:\n{stdout}{stderr}"
        return stdout

    def helm_install(self, *arguments, **keywords):
        return self.scheduler.run(self.world.site.kubernetes.helm_install(*arguments, **keywords))

    def _parse(self, name, *arguments):
        return vars(PARSER.parse_args([name, str(self.directory), *map(str, arguments)]))


@contextmanager
def _logging_to(path):
    logger, handler = logging.getLogger("lab"), logging.FileHandler(path, "w")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()
