"""Clusters that are several versions behind their inventories, and upgrade.yml's route through its modules alone."""

import re
from dataclasses import replace
from importlib import import_module

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.bronze.talos.plugins.plugin_utils._action import argument_spec
from support.in_process import open_context
from support.interruptions.clusters import Shape

FOLLOW = {"talos_allow": "multi_step,downtime"}
# Without the newer clients, the lab's machines go no further than Talos 1.12, which brings Kubernetes 1.35.
OLD = Shape(talos_version="v1.11.6").but(talos_kubernetes_version="v1.33.4")
NEW = {"talos_version": "v1.12.6", "talos_kubernetes_version": "v1.35.2"}


class ModuleRun:
    """Tasks that share one run, as a playbook's do."""

    def __init__(self, cluster, **keywords):
        self._lab, self._context = cluster.lab, open_context(cluster.lab.directory, **keywords)
        self.controller = self._context.controller

    def task(self, name, host=None, /, **options):
        module = import_module(f"ansible_collections.bronze.talos.plugins.modules.{name}")
        params = ArgumentSpecValidator(argument_spec(module)).validate(options).validated_parameters
        context = replace(self._context, host=host or self._context.host, _opened=[])
        with self._lab.process():
            try:
                return module.run(params, context)
            finally:
                context.close()

    def plan(self):
        """Return the titles of the steps."""
        return self.task("talos_route", phase="plan")["routes"].get("lab", [])

    def take(self, number):
        step = self.task("talos_route", phase="begin", number=number)
        if step["action"] == "upgrade":
            self.task("talos_operation", name="upgrade")
        if step["action"] == "chart":
            for host in step["configure"]:
                self.task("talos_patch", host)
            self.task("cni", step="sync")
            self.task("cilium_bootstrap", state="running")
            self.task("gitops", step="export")

    def follow(self):
        for number in self.task("talos_route", phase="plan")["numbers"]:
            self.take(number)
        return self


def follow_route(cluster, **keywords):
    return ModuleRun(cluster, **keywords).follow()


def steps_begun(run):
    return re.findall(r"\[lab\] Step \d+ of \d+: (.+)\.$", run.output, re.MULTILINE)


def versions(cluster):
    return {(row["talos"], row["kubernetes"]) for row in cluster.rows().values()}


def snapshots(cluster):
    return sorted((cluster.lab.cluster_dir / "out" / "snapshots").glob("*.snapshot"))
