"""How long a run takes on a cluster that needs nothing or one label, beside the same work done by hand.

One lab grows through the sizes. Every verdict is a ratio within this run, so it holds on any machine.
"""

import argparse
import json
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
from measuring import Cost, fastest, give_each_node_a_patch, make_room_for_nodes, measure, playbook, verdict

HERE = Path(__file__).resolve().parent
CONTROLPLANES = 3
COMPARED_SIZE = 100
MOST_MEGABYTES = 400
# For each of our runs: the loop that it is compared with, and the most that it may take of that loop's time.
# The limits of `plan` and `label` guard the figures that were reached, with room for noise.
TARGETS = {"plan": ("shell loop", 0.25), "site": ("shell loop", 1.0), "label": ("label loop", 2.5)}
LABEL = "example.com/rack"
SECONDS_FOR_NODES = 120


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
        self._await_nodes()
        playbook("site")

    def _install(self, name: str, address: str) -> None:
        measure("talosctl", "apply-config", "--insecure", "-n", address, "-f", f"clusters/lab/out/configs/{name}.yaml")

    def _await_nodes(self, selector: str = "") -> None:
        """End the benchmark unless every host soon has a Node that matches the label selector."""
        kubectl = ["kubectl", "--kubeconfig=lab/kubeconfig", "--cache-dir=lab/cache"]
        command = [*kubectl, "get", "nodes", f"--selector={selector}", "--output=name"]
        deadline = time.monotonic() + SECONDS_FOR_NODES
        while (found := len(subprocess.check_output(command).splitlines())) != self._size:
            if time.monotonic() > deadline:
                sys.exit(f"{' '.join(command)} finds {found} of {self._size} Nodes")
            time.sleep(1)

    def _write_inventory(self) -> None:
        self._group["hosts"] = dict(self._workers[: self._size - CONTROLPLANES])
        Path("inventory.yml").write_text(yaml.safe_dump(self._inventory))

    def _roles_by_address(self) -> dict[str, str]:
        return {
            host["ansible_host"]: group.removeprefix("talos_")
            for group, members in self._inventory["all"]["children"].items()
            for host in members["hosts"].values()
        }

    def shell_loop(self) -> Cost:
        shared = self._inventory["all"]["vars"]
        nodes = [f"{role}={address}" for address, role in self._roles_by_address().items()]
        return measure(HERE / "shell_loop.sh", shared["talos_endpoint"], shared["talos_kubernetes_version"], *nodes)

    def label_with_site(self, value: str) -> Cost:
        cost = playbook("site", "--extra-vars", json.dumps({"talos_node_labels": {LABEL: value}}))
        self._await_nodes(f"{LABEL}={value}")
        return cost

    def label_with_loop(self, value: str) -> Cost:
        cost = measure(HERE / "label_loop.sh", LABEL, value, *self._roles_by_address())
        self._await_nodes(f"{LABEL}={value}")
        return cost


def converged_costs() -> dict[str, Cost]:
    return {
        "plan": fastest(playbook("plan", "--extra-vars", "talos_fail_on_drift=true") for _ in range(4)),
        "site": playbook("site"),
    }


def compared_costs(cluster: GrowingCluster) -> dict[str, Cost]:
    """Each label has a new value, so that every node changes and talosctl has validated none of the configs before."""
    return {
        "shell loop": fastest(cluster.shell_loop() for _ in range(2)),
        "label loop": fastest(cluster.label_with_loop(f"loop-{number}") for number in range(2)),
        "label": fastest(cluster.label_with_site(f"site-{number}") for number in range(2)),
    }


def missed_targets(costs: dict[str, Cost]) -> list[str]:
    found = []
    for name, (loop, most) in TARGETS.items():
        found += verdict(f"{name}, against the {loop}", costs[name].seconds / costs[loop].seconds, most)
        if costs[name].megabytes > MOST_MEGABYTES:
            found.append(f"{name} needs too much memory")
    return found


def missed_growth(costs: dict[int, dict[str, Cost]]) -> list[str]:
    found = []
    for small, large in pairwise(costs):
        for name in ("plan", "site"):
            before, after = costs[small][name], costs[large][name]
            if max(after.seconds / before.seconds, after.megabytes / before.megabytes) > large / small:
                found.append(f"{name} grows faster than the cluster from {small} to {large} nodes")
    return found


def run(sizes: list[int]) -> list[str]:
    cluster = GrowingCluster()
    costs: dict[int, dict[str, Cost]] = {}
    missed = []
    for size in sizes:
        cluster.grow_to(size)
        costs[size] = converged_costs()
        if size == COMPARED_SIZE:
            costs[size] |= compared_costs(cluster)
        for name, cost in costs[size].items():
            print(f"{size:4} nodes  {name:16}{cost}", flush=True)
        if size == COMPARED_SIZE:
            missed += missed_targets(costs[size])
    return missed + missed_growth(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[30, COMPARED_SIZE])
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
