"""A lab for one test, driven through its command line."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.clock import SYSTEM_CLOCK
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from lab import programs
from lab.factory import minor

BIN = Path(sys.executable).parent
# Puts every lab in memory whose test does not say otherwise.
REAL_GITOPS = bool(os.environ.get("BRONZE_REAL_GITOPS"))
# A lab is in memory, unless a test asks for real servers or this variable asks for them in every test.
IN_MEMORY = not (os.environ.get("BRONZE_REAL_LAB") or REAL_GITOPS)


# The labs that run inside this process, by their directories.
MEMORY_LABS = {}


def lab_in(directory):
    """The in-memory lab of this directory or of one above it, or None."""
    path = Path(directory).resolve()
    return next((MEMORY_LABS[each] for each in (path, *path.parents) if each in MEMORY_LABS), None)


def programs_path():
    """A search path with the programs of the virtual environment, and the newer clients that LAB_PROGRAMS has."""
    return os.pathsep.join(filter(None, [str(BIN), os.environ.get("BRONZE_NEWER_CLIENTS")]))


def needs_talosctl(*minors):
    missing = [f"talosctl-1.{minor}" for minor in minors if not programs.own_talosctl(minor)]
    return pytest.mark.skipif(bool(missing), reason=f"LAB_PROGRAMS has no {' and no '.join(missing)}")


def wait_until(condition, what, seconds=180):
    """Poll until the condition gives something true, and return that. Time passes as it does for the latest lab."""
    if MEMORY_LABS:
        return [*MEMORY_LABS.values()][-1].wait_until(condition, what, seconds)
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return result


def _run(program, *arguments, check=True, stdin=None):
    command = [str(BIN / program), *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=600, check=False)
    assert not (check and result.returncode), f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}"
    return result


class Lab:
    """Keywords are the options of `lab up`: `Lab(tmp_path, controlplanes=1, workers=0, no_storage=True)`.

    With `in_memory=True` it is a `support.memory.lab.MemoryLab`.
    """

    transport, clock = Transport(), SYSTEM_CLOCK

    def __new__(cls, *_, in_memory=IN_MEMORY, **__):
        if in_memory and cls is Lab:
            from support.memory.lab import MemoryLab

            return super().__new__(MemoryLab)
        return super().__new__(cls)

    def __init__(self, directory, *, in_memory=None, **options):
        self.directory = Path(directory)
        self.inventory = self.directory / "inventory.yml"
        self.cluster_dir = self.directory / "clusters" / options.get("name", "lab")
        self.kubeconfig = self.directory / "lab" / "kubeconfig"
        self._options = {"real_gitops": REAL_GITOPS, **options}

    def __enter__(self):
        return self.up()

    def __exit__(self, *_):
        self.down()

    def command(self, name, *arguments):
        return _run("lab", name, self.directory, *arguments).stdout.strip()

    def up(self):
        self.command("up", *self._up_arguments())
        return self

    def _up_arguments(self):
        flags = {f"--{key.replace('_', '-')}": value for key, value in self._options.items()}
        given = {flag: value for flag, value in flags.items() if value is not None and value is not False}
        return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]

    def down(self):
        self.command("down")

    def machines(self):
        """By name: `address`, `fingerprint`, `uuid`, `link` and `mac`."""
        return json.loads((self.directory / "lab" / "machines.json").read_text())

    def address(self, host):
        return self.machines()[host]["address"]

    def calls(self, rpc=None):
        calls = map(json.loads, self.command("calls").splitlines())
        return [call for call in calls if rpc in (None, call["rpc"])]

    def writes(self):
        """The Talos calls that write."""
        return [call for call in self.calls() if call["write"]]

    def audit(self):
        """The harms so far, each with `kind`, `host` and `detail`."""
        result = _run("lab", "audit", self.directory, "--json", check=False)
        harms = [json.loads(line) for line in result.stdout.splitlines()]
        assert result.returncode == bool(harms), result.stderr
        return harms

    def fault(self, name, host, value=""):
        return self.command("fault", name, host, value)

    def show(self, host):
        return json.loads(self.command("show", host))

    def expect(self, *kinds):
        for kind in kinds:
            self.command("expect", kind)

    def volume(self, name, *hosts):
        self.command("volume", name, *hosts)

    def kube(self, name, *arguments):
        return self.command("kube", name, *arguments)

    def kill_after(self, writes, pidfile):
        self.command("kill-after", writes, pidfile)

    def kubectl(self, *arguments, stdin=None, check=True):
        """Runs as an administrator, straight against the API server, so it also works without quorum."""
        options = ("--kubeconfig", self.kubeconfig, "--cache-dir", self.directory / "lab" / "kubectl-cache")
        return _run("kubectl", *options, *arguments, stdin=stdin, check=check).stdout

    def helm_install(self, chart, release, namespace, values_files=(), take_ownership=False):
        options = ["--kubeconfig", self.kubeconfig, "--namespace", namespace, "--create-namespace"]
        options += [f"--values={each}" for each in values_files]
        if take_ownership:
            options.append("--take-ownership")
        _run("helm", "install", release, chart, *options)

    def executor(self):
        """For modules and clients that run beside the test. A playbook needs `Project.start` instead."""
        return ThreadPoolExecutor(16)

    def api_error(self, *options):
        """What kubectl says when it reads /api with only these credentials; empty if it gets in."""
        server = yaml.safe_load(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        connection = ("--kubeconfig=/dev/null", "--server", server, "--insecure-skip-tls-verify")
        cache = ("--cache-dir", self.directory / "lab" / "kubectl-cache")
        done = _run("kubectl", *connection, *cache, *options, "get", "--raw", "/api", check=False)
        return done.stderr if done.returncode else ""

    def talosctl(self, *arguments):
        """Runs the talosctl of the machines' ISO with exactly these arguments, and returns the finished process."""
        return _run(self._own_talosctl, *arguments, check=False)

    @property
    def _own_talosctl(self):
        return programs.talosctl(minor(self._options.get("talos_version") or "v1.12"))

    def get(self, kind, name=None, namespace=None):
        """One object, or None if it is missing. Without a name, a list: from every namespace unless one is given."""
        scope = ["--namespace", namespace] if namespace else [] if name else ["--all-namespaces"]
        selection = [name, "--ignore-not-found"] if name else []
        found = json.loads(self.kubectl("get", kind, *selection, *scope, "--output", "json") or "null")
        return found if name else found["items"]


EACH_TALOS = [
    "v1.12.6",
    pytest.param("v1.13.9", marks=needs_talosctl(13)),
    pytest.param("v1.14.0", marks=needs_talosctl(14)),
]
