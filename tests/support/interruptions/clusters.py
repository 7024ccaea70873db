"""The clusters that the scenarios start from, each as small as its steps allow."""

from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from lab.inventory import DATA_DISK
from support.interruptions import commands
from support.lab import Lab, wait_until
from support.rolling import BARE, Rolling
from support.workloads import move_longhorns_sidecars_to_controlplanes


@dataclass(frozen=True)
class Shape:
    controlplanes: int = 1
    workers: int = 1
    variables: dict = field(default_factory=BARE.copy)
    talos_version: str = "v1.12.6"
    # The hosts with a replica of the one Longhorn volume. Without any, the cluster has no storage.
    replicas: tuple = ()
    # A machine config patch for all nodes.
    patch: str = ""
    # False for machines that are still in maintenance mode.
    is_installed: bool = True
    lab_options: dict = field(default_factory=dict)

    def but(self, **variables):
        return replace(self, variables=self.variables | variables)

    @contextmanager
    def built(self, directory, in_memory=True, site=commands.site):
        options = {"controlplanes": self.controlplanes, "workers": self.workers, "talos_version": self.talos_version}
        with Lab(directory, in_memory=in_memory, no_storage=not self.replicas, **options, **self.lab_options) as lab:
            cluster = Rolling(lab)
            cluster.project.set(**self.variables)
            if self.patch:
                cluster.project.write("group_patches/all/own.yaml", self.patch)
            if self.is_installed:
                site(cluster)
            if self.replicas:
                lab.kube("longhorn-install")
                if self.controlplanes == 1 and self.workers:
                    # Each eviction is one more write to kill at, and the other shapes have these.
                    move_longhorns_sidecars_to_controlplanes(lab)
                wait_until(lambda: set(self.replicas) <= set(names(lab.get("nodes.longhorn.io"))), "Longhorn's nodes")
                cluster.add_volume("db", *self.replicas)
            yield cluster


def names(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def on_contract(contract, talos_version, workers):
    """The patch has a field that later contracts keep in a document of its own, and one that they drop."""
    patch = "machine: {kubelet: {extraArgs: {max-pods: 150}}, features: {rbac: true}}"
    return Shape(workers=workers, talos_version=talos_version, patch=patch).but(talos_config_contract=contract)


CILIUM = {"talos_gitops": "none"}
PAIR = Shape()
PAIR_WITH_CILIUM = Shape(variables=CILIUM, talos_version="v1.13.0")
THREE_CONTROLPLANES = Shape(controlplanes=3, variables=CILIUM)
TWO_CONTROLPLANES = Shape(controlplanes=2, variables=CILIUM)
STORAGE = Shape(workers=2, replicas=("w1", "w2"))
STORAGE_WITH_A_SPARE = replace(STORAGE, workers=3)
FULL = replace(STORAGE, controlplanes=3, variables=CILIUM).but(talos_kube_proxy="enabled")
STORAGE_ON_CONTROLPLANES = replace(STORAGE, controlplanes=3, variables=CILIUM, replicas=("cp3", "w1")).but(
    talos_storage_preset="longhorn-v1", talos_storage_disk_selector=DATA_DISK, talos_schedule_on_controlplanes=True
)
SINGLE_NODE = Shape(workers=0, replicas=("cp1",)).but(
    talos_storage_preset="longhorn-v1", talos_storage_disk_selector=DATA_DISK
)
