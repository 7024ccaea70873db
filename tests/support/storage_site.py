"""A lab with Longhorn, as the storage tests drive and inspect it."""

import json

from support.in_process import run_module
from support.lab import wait_until
from support.project import Project

LONGHORN = "longhorn-system"
OPEN = {"allowScheduling": True, "evictionRequested": False}
CONTAINERS = [{"name": "app", "image": "registry.k8s.io/pause:3.10"}]


class Site:
    def __init__(self, lab):
        self.lab, self.project = lab, Project(lab.directory)

    def evacuate(self, host, options=None, **keywords):
        return run_module(self.lab.directory, "longhorn_evacuate", host, options, **keywords)

    def drain(self, host, options=None, **keywords):
        return run_module(self.lab.directory, "node_drain", host, options, **keywords)

    def resume(self, host):
        self.drain(host, {"state": "uncordoned"})
        self.evacuate(host, {"state": "restored"})

    def entry(self, host):
        return json.loads(self.lab.get("configmap", "bronze-talos", "kube-system")["data"][f"node.{host}"])

    def flags(self, host):
        spec = self.lab.get("nodes.longhorn.io", host, LONGHORN)["spec"]
        return {flag: spec[flag] for flag in OPEN}

    def is_cordoned(self, host):
        return bool(self.lab.get("node", host)["spec"].get("unschedulable"))

    def is_untouched(self, host):
        return self.entry(host)["state"] == "in-service" and self.flags(host) == OPEN and not self.is_cordoned(host)

    def holders(self, volume):
        specs = (replica["spec"] for replica in self.lab.get("replicas.longhorn.io"))
        return sorted(spec["nodeID"] for spec in specs if spec["volumeName"] == volume)

    def status(self, volume):
        return self.lab.get("volumes.longhorn.io", volume, LONGHORN)["status"]

    def break_disk(self, host):
        self.lab.fault("disk-not-ready", host)
        self.wait_for_disk(host, "False")

    def wait_for_disk(self, host, ready):
        def conditions():
            (disk,) = self.lab.get("nodes.longhorn.io", host, LONGHORN)["status"]["diskStatus"].values()
            return {each["type"]: each["status"] for each in disk["conditions"]}

        wait_until(lambda: conditions()["Ready"] == ready, f"the disk of {host}")

    def drain_policy(self):
        return self.lab.get("settings.longhorn.io", "node-drain-policy", LONGHORN)["value"]

    def apply(self, api_version, kind, name, spec):
        body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.lab.kubectl("apply", "--filename=-", stdin=json.dumps(body))

    def deploy(self, name, host, **pod):
        spec = {"containers": CONTAINERS, "nodeSelector": {"kubernetes.io/hostname": host}, **pod}
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        self.apply("apps/v1", "Deployment", name, {"selector": {"matchLabels": {"app": name}}, "template": template})
        wait_until(lambda: self.lab.get("deployment", name, "default")["status"].get("readyReplicas"), name)

    def protect(self, budget, app):
        self.apply("policy/v1", "PodDisruptionBudget", budget, {"minAvailable": 1, "selector": {"matchLabels": app}})
        wait_until(lambda: self.lab.get("pdb", budget, "default")["status"]["currentHealthy"], budget)

    def clear(self):
        self.lab.kubectl("delete", "deployments,pdb,pods", "--all", "--namespace=default", "--wait=false")
        self.lab.kubectl("delete", "volumes.longhorn.io,replicas.longhorn.io", "--all", f"--namespace={LONGHORN}")
        self.lab.kubectl("delete", "volumeattachments.storage.k8s.io", "--all")
        wait_until(lambda: not self.lab.get("pods", namespace="default"), "the pods to end")
