"""What a history acts on: a small cluster with volumes, and its user's inventory."""

import os
from contextlib import contextmanager
from unittest import mock

import yaml

from lab.talos.endpoint.vip import LEASE_SECONDS
from lab.talos.machine import Phase
from support.histories.checkouts import Checkouts, decrypting_once
from support.lab import Lab, wait_until
from support.rolling import SHORT_LEASE, Rolling

FAMILIES = ("plain", "operators", "rotations", "git")
VARIABLES = {"talos_gitops": "none", "talos_lock_timeout": SHORT_LEASE}
VOLUMES = {"pair": ("w1", "w2"), "solo": ("w3",)}
GROUPS = CONTROLPLANES, WORKERS = ("talos_controlplane", "talos_worker")
# A control plane with one of these cannot resign from the VIP's election.
LEAVING_A_DEAD_KEY = ("down", "etcd-unhealthy")


class World(Rolling):
    def __init__(self, lab, family, is_short):
        super().__init__(lab)
        self.family = family
        # A short history calls the modules itself, and a long one runs the playbooks.
        self.is_short = is_short
        # The lab's name for the machine at each address.
        self.machines = {machine["address"]: name for name, machine in lab.machines().items()}
        # Whether its secrets are rotated, and its contract is raised.
        self.with_moves = family in ("rotations", "git")
        # Set if the project is in Git, and a teammate has a checkout too.
        self.checkouts = None
        self.volumes = VOLUMES
        self.faults = []
        self._dead_key_expiry = 0.0
        # For each machine, the kinds of harm that the last run to send it down had consent for.
        self.consents = {}
        self.earlier_inventories = []
        self.last_command = self.last_restore = None
        # Pairs such as ("killed", "upgrade") and ("fault", "down").
        self.reached = set()

    def inventory(self):
        return yaml.load(self.project.inventory.read_text(), yaml.CSafeLoader)

    @contextmanager
    def editing(self):
        """Gives `all`, and remembers the inventory for taking the change back."""
        self.earlier_inventories.append(self.project.inventory.read_text())
        inventory = self.inventory()
        yield inventory["all"]
        self.project.inventory.write_text(yaml.dump(inventory, Dumper=yaml.CSafeDumper, sort_keys=False))

    def hosts(self, *groups):
        children = self.inventory()["all"]["children"]
        return {name: own for group in groups or GROUPS for name, own in children[group]["hosts"].items()}

    def contract(self):
        return self.inventory()["all"]["vars"].get("talos_config_contract")

    def machine(self, host):
        return self.machines[self.hosts()[host]["ansible_host"]]

    @contextmanager
    def without_host(self, host):
        variables = self.project.drop_host(host)
        try:
            yield
        finally:
            self.project.add_host(WORKERS, host, **variables)

    def phase(self, machine: str) -> Phase:
        return self.lab.world.site.machine(machine).phase

    def add_fault(self, name: str, machine: str) -> None:
        self.lab.fault(name, machine)
        self.faults.append((name, machine))
        if name in LEAVING_A_DEAD_KEY:
            self._dead_key_expiry = self.lab.clock.monotonic() + LEASE_SECONDS

    def lift_faults(self):
        """A fault's dead key goes with it. No run can see that key, and a VIP that is passed to it is gone."""
        if (remaining := self._dead_key_expiry - self.lab.clock.monotonic()) > 0:
            self.lab.sleep(remaining)
        # A killed run does not wait for that, and a machine that is still on cannot be switched on.
        wait_until(
            lambda: all(self.phase(machine) is not Phase.SHUTTING_DOWN for _, machine in self.faults),
            "the machines to go off",
        )
        for name, machine in self.faults:
            self.lab.fault("up" if name == "down" else "clear", machine)
        self.faults = []


@contextmanager
def new_world(directory, family, is_short=False):
    with_git = family == "git"
    with Lab(directory, in_memory=True, workers=3, spare=1) as lab, mock.patch.dict(os.environ), decrypting_once():
        world = World(lab, family, is_short)
        world.project.set(**VARIABLES)
        if is_short:
            world.project.set(talos_cni="flannel")
        if world.with_moves:
            world.project.set(talos_config_contract="v1.11")
        if with_git:
            world.checkouts = Checkouts(directory)
            world.project.set(talos_encrypt_secrets="sops")
            for environment in (os.environ, world.project.environment):
                environment.update(world.checkouts.key.environment)
        world.project.run("site")
        world.new_writes()
        if with_git:
            world.checkouts.share()
        world.lab.kube("longhorn-install")
        for name, hosts in VOLUMES.items():
            world.add_volume(name, *hosts)
        if family == "operators":
            # On the control planes, since a history renames and drops only workers, and no remedy purges an OSD.
            world.lab.kube("rook-install", *world.hosts(CONTROLPLANES))
            world.lab.kube("cnpg-database", "db", "w1", "w2")
        if is_short and family == "plain":
            _upgrade_a_worker(world)
        yield world


def _upgrade_a_worker(world):
    """Two runs are too few to upgrade a node first and then roll it back."""
    with world.editing() as top:
        top["children"][WORKERS]["hosts"]["w1"]["talos_version"] = "v1.12.7"
    world.module("talos_operation name=upgrade")
