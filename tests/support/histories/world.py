"""What a history acts on: a small cluster with volumes, and its user's inventory."""

from contextlib import contextmanager

import yaml

from support.rolling import SHORT_LEASE, Rolling, running_cluster

VARIABLES = {"talos_argocd_enabled": False, "talos_lock_timeout": SHORT_LEASE}
VOLUMES = {"pair": ("w1", "w2"), "solo": ("w3",)}
GROUPS = CONTROLPLANES, WORKERS = ("talos_controlplane", "talos_worker")


class World(Rolling):
    def __init__(self, lab):
        super().__init__(lab)
        # The lab's name for the machine at each address.
        self.machines = {machine["address"]: name for name, machine in lab.machines().items()}
        # Whether its secrets are rotated, and its contract is raised.
        self.with_moves = False
        self.faults = []
        self.earlier_inventories = []

    def inventory(self):
        return yaml.safe_load(self.project.inventory.read_text())

    @contextmanager
    def editing(self):
        """Gives `all`, and remembers the inventory for taking the change back."""
        self.earlier_inventories.append(self.project.inventory.read_text())
        inventory = self.inventory()
        yield inventory["all"]
        self.project.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))

    def hosts(self, *groups):
        children = self.inventory()["all"]["children"]
        return {name: own for group in groups or GROUPS for name, own in children[group]["hosts"].items()}

    def machine(self, host):
        return self.machines[self.hosts()[host]["ansible_host"]]

    def lift_faults(self):
        for name, machine in self.faults:
            self.lab.fault("up" if name == "down" else "clear", machine)
        self.faults = []


@contextmanager
def new_world(directory, with_operators, with_moves):
    variables = VARIABLES | ({"talos_config_contract": "v1.11"} if with_moves else {})
    with running_cluster(directory, variables, workers=3, spare=1) as cluster:
        world = World(cluster.lab)
        world.with_moves = with_moves
        world.lab.kube("longhorn-install")
        for name, hosts in VOLUMES.items():
            world.add_volume(name, *hosts)
        if with_operators:
            # On the control planes, since a history renames and drops only workers, and no remedy purges an OSD.
            world.lab.kube("rook-install", *world.hosts(CONTROLPLANES))
            world.lab.kube("cnpg-database", "db", "w1", "w2")
        yield world
