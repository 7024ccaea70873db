"""A running lab cluster, for tests that upgrade or reboot it."""

import json
import os
import signal
from contextlib import contextmanager, suppress
from itertools import count

from support.in_process import run_module
from support.lab import Lab, wait_until
from support.project import Project

SHORT_LEASE = 10
# The least that is a cluster, for tests about the machines.
BARE = {"talos_cni": "flannel", "talos_gitops": "none"}


class Rolling:
    def __init__(self, lab):
        self.lab, self.project = lab, Project(lab.directory)
        self._builds = count(1)
        self._seen = 0

    def module(self, name, host=None, options=None, **keywords):
        return run_module(self.lab.directory, name, host, options, **keywords)

    def new_schematic(self):
        """Another one each time, so that there is always something to upgrade to."""
        return {"customization": {"extraKernelArgs": [f"build={next(self._builds)}"]}}

    def new_writes(self):
        """The Talos calls that wrote since this was last asked."""
        writes = self.lab.writes()
        fresh, self._seen = writes[self._seen :], len(writes)
        return fresh

    def restarted(self):
        """In order, the hosts that were sent down since `new_writes` was last asked."""
        return [call["host"] for call in self.new_writes() if call["rpc"] in ("Upgrade", "Reboot")]

    def new_rpcs(self):
        return [call["rpc"] for call in self.new_writes()]

    @contextmanager
    def fault(self, name, *hosts, value=""):
        for host in hosts:
            self.lab.fault(name, host, value)
        try:
            yield
        finally:
            for host in hosts:
                self.lab.fault("clear", host)

    def plan(self, **variables):
        """Each host's entry in the plan."""
        groups = self.module("talos_plan", **variables)["clusters"][0]["groups"]
        return {host: group for group in groups for host in group["hosts"]}

    def config(self, host, identity="v1alpha1"):
        output = self.project.talosctl(self.lab.address(host), "get", "machineconfig", identity, "--output", "json")
        return json.loads(output)["spec"]

    def entries(self):
        data = self.lab.get("configmap", "bronze-talos", "kube-system")["data"]
        return {key.removeprefix("node."): json.loads(text) for key, text in data.items() if key.startswith("node.")}

    def out_of_service(self):
        return {host for host, entry in self.entries().items() if entry["state"] != "in-service" or entry["journal"]}

    def cordoned(self):
        return {node["metadata"]["name"] for node in self.lab.get("nodes") if node["spec"].get("unschedulable")}

    def is_locked(self):
        return self.lab.get("lease", "bronze-talos", "kube-system") is not None

    def rows(self):
        return {row["host"]: row for row in self.module("talos_info")["clusters"]["lab"]["nodes"]}

    def add_volume(self, name, *hosts):
        self.lab.volume(name, *hosts)
        self.wait_for_volumes()

    def robustness(self):
        return {each["metadata"]["name"]: each["status"]["robustness"] for each in self.lab.get("volumes.longhorn.io")}

    def wait_for_volumes(self):
        wait_until(lambda: set(self.robustness().values()) == {"healthy"}, "healthy volumes")

    def ceph_health(self):
        return self.lab.get("cephcluster", "rook-ceph", "rook-ceph")["status"]["ceph"]["health"]

    def database(self, name):
        return self.lab.get("clusters.postgresql.cnpg.io", name, "default")["status"]

    @contextmanager
    def started(self, playbook, *options, **variables):
        """A run in the background, which is killed at the end if it still goes."""
        with self.project.start(playbook, *options, **variables) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

    def rerun(self, playbook, *options, **variables):
        """After a kill: once the dead run's Lease has expired."""

        def attempt():
            run = self.project.attempt(playbook, *options, **variables)
            return None if "another run is at work" in run.text else run

        run = wait_until(attempt, "the Lease to expire")
        assert run.code == 0, run.output
        return run


@contextmanager
def running_cluster(directory, variables, **lab_options):
    with Lab(directory, **lab_options) as lab:
        cluster = Rolling(lab)
        cluster.project.set(**variables)
        cluster.project.run("site")
        cluster.new_writes()
        yield cluster
