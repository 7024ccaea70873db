"""A lab in memory with thousands of machines, and what a playbook costs on it without the lab's own share.

The lab's kubelets and controllers are too slow for so many nodes. So `site` builds a cluster of four, the controllers
are stopped, and each further worker is put into the state in which an install, its kubelet and `site` leave it.
"""

import gc
import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from ansible.plugins.loader import init_plugin_loader
from measuring import Cost

from lab.kube.kubelet import node as nodes
from lab.memory.loop import VirtualLoop
from lab.talos.config import Config
from lab.talos.machine import Boot, Machine, Phase
from lab.talos.slots import Slots

# The collection must be imported through Ansible's loader, and the tests' support code imports it.
init_plugin_loader()
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import Record  # noqa: E402
from support.lab import Lab  # noqa: E402
from support.memory import pure_calls  # noqa: E402
from support.project import Project  # noqa: E402

CONTROLPLANES = 3
BUILT_BY_SITE = CONTROLPLANES + 1
RECORD = "/api/v1/namespaces/kube-system/configmaps/bronze-talos"


class LargeLab:
    def __init__(self, directory: Path, size: int) -> None:
        # These caches make the tests quick, and would make the collection look quicker than it is.
        pure_calls.CACHED.clear()
        self._megabytes_without_lab = _resident_megabytes()
        self._lab = Lab(directory, controlplanes=CONTROLPLANES, workers=size - CONTROLPLANES, no_storage=True).up()
        self._site, self._joined = self._lab.world.site, BUILT_BY_SITE

    def build(self) -> None:
        """Run `site` for the inventory, which must list the first four machines."""
        others = self._site.machines[BUILT_BY_SITE:]
        # At each change of one machine, the lab looks at all the others.
        del self._site.machines[BUILT_BY_SITE:]
        Project(self._lab.directory).run("site")
        self._api = self._lab.run(self._site.kubernetes.stop_controllers())
        self._site.machines.extend(others)

    def grow_to(self, size: int) -> None:
        """The new workers take the configs that `render` has written."""
        if size > self._joined:
            self._lab.run(self._join(self._site.machines[self._joined : size]))
            self._joined = size

    async def _join(self, machines: list[Machine]) -> None:
        stored = await self._api.request("GET", RECORD)
        record = Record.from_config_map(stored)
        for machine in machines:
            self._install(machine, Config((self._lab.cluster_dir / f"out/configs/{machine.name}.yaml").read_bytes()))
            node = nodes.registration(machine)
            await self._api.create(node | {"status": nodes.status(node, machine, has_network=True)})
            entry = record.entry(machine.name)
            entry.uuid, entry.macs, entry.node_name = machine.uuid, [machine.mac], machine.hostname
        await self._api.request("PUT", RECORD, stored | {"data": record.to_data()})

    def _install(self, machine: Machine, config: Config) -> None:
        disk = machine.storage.install_target(config)
        assert disk
        machine.storage.install(disk)
        machine.image = self._site.factory.pull(config.installer)
        machine.slots, machine.stored_config = Slots(machine.image), config
        machine.slots.boot(machine.slots.default, by_kexec=False)
        machine.boot, machine.phase = Boot(config=config), Phase.RUNNING
        machine.start_services()
        machine.follow_config()
        machine.certify([self._site.machines[0].config])
        machine.in_cluster = machine.has_joined = True
        machine.listen()
        self._site.last_found[machine.address] = [machine]

    def cost_of(self, playbook: str, **variables: Any) -> Cost:
        """Run it in a fork, so that it has a peak of memory of its own, and leaves no cache behind."""
        gc.freeze()
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            cost = pool.submit(_cost_in_fork, self._lab.directory, playbook, variables).result()
        return Cost(cost.seconds, cost.megabytes + self._megabytes_without_lab)


def _cost_in_fork(directory: Path, playbook: str, variables: dict[str, Any]) -> Cost:
    """Return the CPU seconds outside the lab, and the memory that the run has added."""
    megabytes, began = _resident_megabytes(), cpu_seconds()
    with _timing_the_lab() as spells:
        Project(directory).run(playbook, **variables)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Cost(cpu_seconds() - began - sum(spells), peak - megabytes)


@contextmanager
def _timing_the_lab() -> Iterator[list[float]]:
    """The machines, the API server and the stand-in for talosctl's online commands all run in the event loop."""
    spells: list[float] = []
    run_forever = VirtualLoop.run_forever

    def timed(loop: VirtualLoop) -> None:
        began = time.process_time()
        run_forever(loop)
        spells.append(time.process_time() - began)

    with mock.patch.object(VirtualLoop, "run_forever", timed):
        yield spells


def cpu_seconds() -> float:
    """Of this process and of the programs that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
