"""How long a run takes on a cluster that needs nothing or one label, beside two ways to do the same by hand.

One lab grows through the sizes. Every verdict is a ratio within this run, so it holds on any machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import yaml
from measuring import Cost, give_each_node_a_patch, make_room_for_nodes, measure, playbook, verdict

HERE = Path(__file__).resolve().parent
CONTROLPLANES = 3
COMPARED_SIZE = 100
MOST_MEGABYTES = 400
MOST_OF_SHELL_LOOP = {"plan": 0.2, "site": 1.0}


class GrowingCluster:
    def __init__(self) -> None:
        self._inventory = yaml.safe_load(Path("inventory.yml").read_text())
        self._group = self._inventory["all"]["children"]["talos_worker"]
        self._workers = list(self._group["hosts"].items())
        self._size = CONTROLPLANES + 1
        self._write_inventory()
        make_room_for_nodes(Path("clusters/lab"))
        give_each_node_a_patch(Path("clusters/lab"))
        playbook("site")

    def grow_to(self, size: int) -> None:
        """New workers get their configs as they would by PXE, which is quicker to set up."""
        newcomers = self._workers[self._size - CONTROLPLANES : size - CONTROLPLANES]
        self._size = size
        self._write_inventory()
        playbook("render", "--extra-vars", "talos_render_stage=joined")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda host: self._install(host[0], host[1]["ansible_host"]), newcomers))
        while self._registered() < size:
            time.sleep(2)
        playbook("site")

    def _install(self, name: str, address: str) -> None:
        measure("talosctl", "apply-config", "--insecure", "-n", address, "-f", f"clusters/lab/out/configs/{name}.yaml")

    def _registered(self) -> int:
        command = [
            "kubectl",
            "--kubeconfig",
            "lab/kubeconfig",
            "--cache-dir",
            "lab/cache",
            "get",
            "nodes",
            "-o",
            "name",
        ]
        return len(subprocess.run(command, capture_output=True, check=True).stdout.splitlines())

    def _write_inventory(self) -> None:
        self._group["hosts"] = dict(self._workers[: self._size - CONTROLPLANES])
        Path("inventory.yml").write_text(yaml.safe_dump(self._inventory))

    def shell_loop(self) -> Cost:
        shared = self._inventory["all"]["vars"]
        nodes = [
            f"{group.removeprefix('talos_')}={host['ansible_host']}"
            for group, members in self._inventory["all"]["children"].items()
            for host in members["hosts"].values()
        ]
        return measure(HERE / "shell_loop.sh", shared["talos_endpoint"], shared["talos_kubernetes_version"], *nodes)


def misses(costs: dict[int, dict[str, Cost]]) -> list[str]:
    found = []
    for name, most in MOST_OF_SHELL_LOOP.items():
        if compared := costs.get(COMPARED_SIZE):
            ratio = compared[name].seconds / compared["shell loop"].seconds
            found += verdict(f"{name}, against the shell loop", ratio, most)
            found += [f"{name} needs too much memory"] * (compared[name].megabytes > MOST_MEGABYTES)
        for small, large in pairwise(costs):
            before, after = costs[small][name], costs[large][name]
            if max(after.seconds / before.seconds, after.megabytes / before.megabytes) > large / small:
                found.append(f"{name} grows faster than the cluster from {small} to {large} nodes")
    return found


def run(sizes: list[int]) -> list[str]:
    cluster = GrowingCluster()
    costs: dict[int, dict[str, Cost]] = {}
    for size in sizes:
        cluster.grow_to(size)
        costs[size] = {"plan": playbook("plan", "--extra-vars", "talos_fail_on_drift=true"), "site": playbook("site")}
        if size == COMPARED_SIZE:
            costs[size]["shell loop"] = cluster.shell_loop()
            costs[size]["command tasks"] = measure("ansible-playbook", HERE / "command_tasks.yml")
            costs[size]["label"] = playbook("site", "--extra-vars", '{"talos_node_labels": {"a": "b"}}')
            playbook("site")
        for name, cost in costs[size].items():
            print(f"{size:4} nodes  {name:16}{cost}", flush=True)
    return misses(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[30, COMPARED_SIZE, 300])
    sizes = sorted(parser.parse_args().sizes)
    directory = tempfile.mkdtemp(prefix="bronze-bench-")
    os.chdir(directory)
    os.environ["XDG_CACHE_HOME"] = f"{directory}/cache"
    measure("lab", "up", ".", f"--controlplanes={CONTROLPLANES}", f"--workers={sizes[-1] - CONTROLPLANES}")
    try:
        missed = run(sizes)
    finally:
        measure("lab", "down", ".")
        shutil.rmtree(directory)
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
