"""Two running clusters, `staging` and `prod`, each in a lab of its own, with one inventory for both."""

from contextlib import contextmanager
from dataclasses import dataclass

import yaml

from lab.memory.world import World
from support.lab import IN_MEMORY, Lab
from support.memory.lab import MemoryLab
from support.memory.transport import MemoryTransport
from support.project import Project
from support.rolling import BARE, Rolling

SMALL = {"controlplanes": 1, "workers": 1, "no_storage": True}


class TwoWorlds:
    """As much of a `World` as a transport uses. Each call goes to the lab whose address it names."""

    def __init__(self, first, second):
        self.scheduler = first.scheduler
        self._first, self._second = first, second
        self._second_block = second.block.vip.rsplit(".", 2)[0] + "."

    def __getattr__(self, name):
        def call(*arguments):
            texts = (each for each in arguments if isinstance(each, (str, list)))
            is_second = any(self._second_block in str(each) for each in texts)
            return getattr(self._second if is_second else self._first, name)(*arguments)

        return call


class NeighbourLab(MemoryLab):
    """A second lab in memory. Playbooks reach it from the folder of the first, and it ends with that one."""

    def __init__(self, directory, first, **options):
        super().__init__(directory, seed=1, **options)
        self._first = first

    def up(self):
        self.world = World(self._parse("up", *self._up_arguments()), self._seed, beside=self._first.world)
        self.scheduler, self.clock = self._first.scheduler, self._first.clock
        self._first.transport = MemoryTransport(TwoWorlds(self._first.world, self.world))
        self._cleanup.callback(lambda: self.run(self.world.site.kubernetes.stop()))
        return self


@dataclass
class Fleet:
    """Its hosts are `staging-cp1`, `prod-w1` and so on. To their labs, they are `cp1` and `w1`."""

    project: Project
    staging: Rolling
    prod: Rolling

    def give_workers_a_new_image(self):
        schematic = self.staging.new_schematic()
        for host in ("staging-w1", "prod-w1"):
            self.project.set(host, talos_schematic=schematic)

    def writes_to_prod(self):
        """The number of writes so far, to Talos and to Kubernetes."""
        return int(self.prod.lab.command("writes"))


@contextmanager
def running_fleet(directory, variables=BARE, *, in_memory=IN_MEMORY, **lab_options):
    """Production comes first in the inventory, so that only `talos_clusters` puts staging before it."""
    options = SMALL | lab_options
    with Lab(directory, name="staging", in_memory=in_memory, **options) as staging:
        if in_memory:
            second = NeighbourLab(directory / "prod", staging, name="prod", **options)
        else:
            second = Lab(directory / "prod", name="prod", in_memory=False, **options)
        with second as prod:
            fleet = Fleet(Project(directory, cluster="staging"), Rolling(staging), Rolling(prod))
            _write_inventory(fleet.project, [prod, staging], variables)
            fleet.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
            fleet.project.run("site")
            fleet.project.set(talos_clusters=["staging", "prod"])
            for cluster in (fleet.staging, fleet.prod):
                cluster.new_writes()
            yield fleet


def _write_inventory(project, labs, variables):
    groups = {}
    for lab in labs:
        own = yaml.safe_load(lab.inventory.read_text())["all"]
        name = own["vars"]["talos_cluster_name"]
        (project.directory / "clusters" / name).mkdir(exist_ok=True)
        for group, content in own["children"].items():
            hosts = groups.setdefault(group, {"hosts": {}})["hosts"]
            for host, address in content["hosts"].items():
                hosts[f"{name}-{host}"] = {**own["vars"], **content.get("vars", {}), **address}
    project.inventory.write_text(yaml.safe_dump({"all": {"vars": {**variables}, "children": groups}}, sort_keys=False))
