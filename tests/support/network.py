"""A running lab cluster, seen from the side of its CNI."""

import json
from itertools import count

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import Session
from ansible_collections.bronze.talos.plugins.module_utils._engine.runner import _Runner
from ansible_collections.bronze.talos.plugins.module_utils._presets.argocd.status import sync_blockers
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.in_process import run_module
from support.lab import wait_until
from support.project import Project

SYSTEM = "kube-system"
TRACKING = "argocd.argoproj.io/tracking-id"


class Interrupted(BaseException):
    pass


class Network(Project):
    def __init__(self, lab):
        super().__init__(lab.directory)
        self.lab = lab

    def module(self, name, **keywords):
        return run_module(self.directory, name, **keywords)

    def interrupted(self, name, writes=lambda attempt: 1):
        """Run the module until it ends by itself. Each attempt stops after its writes, and then this yields."""
        before_write, take_lease, claiming = Session.before_write, _Runner._take_lease, []

        def claim(runner):
            """The runner passes the write barrier to take the Lease, and no write follows from that."""
            claiming.append(runner)
            take_lease(runner)
            claiming.pop()

        for attempt in count():
            budget = iter(range(writes(attempt)))

            def or_stop(session, budget=budget):
                if not claiming and next(budget, None) is None:
                    raise Interrupted
                before_write(session)

            try:
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr(Session, "before_write", or_stop)
                    patch.setattr(_Runner, "_take_lease", claim)
                    self.module(name)
                return
            except Interrupted:
                assert attempt < 40, f"{name} makes no progress"
            yield

    def record(self):
        return self.lab.get("configmap", "bronze-talos", SYSTEM)["data"]

    def cilium_config(self):
        return self.lab.get("configmap", "cilium-config", SYSTEM)["data"]

    def talos_inventory(self):
        return set(self.lab.get("configmap", "talos-bootstrap-manifests-inventory", SYSTEM).get("data", {}))

    def names(self, kind):
        return {each["metadata"]["name"] for each in self.lab.get(kind, namespace=SYSTEM)}

    def pod_uids(self, selector="app.kubernetes.io/name in (cilium-agent, cilium-operator, cilium-envoy)"):
        pods = self.lab.kubectl("get", "pods", "--namespace", SYSTEM, "--selector", selector, "--output", "json")
        uids = {pod["metadata"]["uid"] for pod in json.loads(pods)["items"]}
        assert uids
        return uids

    def config(self, host):
        resource = self.talosctl(self.lab.address(host), "get", "machineconfig", "v1alpha1", "--output", "json")
        return MachineConfig(json.loads(resource)["spec"])

    def application(self, name="cilium"):
        return self.lab.get("application", name, "argocd")

    def exported(self, name="cilium"):
        return yaml.safe_load((self.cluster_dir / "gitops" / f"{name}.yaml").read_text())

    def commit(self):
        """What a root Application does with the exported file."""
        application = self.exported()
        application["metadata"]["annotations"] = {TRACKING: "root:argoproj.io/Application:argocd/cilium"}
        patch = [
            {"op": "add", "path": "/metadata/annotations", "value": application["metadata"]["annotations"]},
            {"op": "replace", "path": "/spec", "value": application["spec"]},
        ]
        self.lab.kubectl("patch", "application", "cilium", "-n", "argocd", "--type=json", "-p", json.dumps(patch))

    def warnings(self, name, **keywords):
        found = []
        self.module(name, warnings=found, **keywords)
        return " ".join(found)

    def running_version(self):
        pod = self.lab.get("daemonset", "cilium", SYSTEM)["spec"]["template"]["spec"]
        return pod["containers"][0]["image"].rpartition(":v")[2]

    def wait_for_sync(self, name="cilium"):
        def is_synced():
            live = self.application(name)
            return live and not any(sync_blockers(live, need_health=False))

        wait_until(is_synced, f"Application {name} to sync")

    def plan_notes(self, **keywords):
        return " ".join(self.module("talos_plan", **keywords)["clusters"][0]["notes"])

    def cilium(self, version):
        """The variables that pin one of the lab's stand-in charts."""
        index = yaml.safe_load(next((self.directory / "lab").rglob("index.yaml")).read_text())
        digest = next(each["digest"] for each in index["entries"]["cilium"] if each["version"] == version)
        return {"talos_cilium_version": version, "talos_cilium_sha256": digest}
