"""What the benchmarks share: timing a command, each node's patch, and the verdict on a target."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

SUBNET_PATCH = "cluster: {network: {podSubnets: [10.240.0.0/13]}}\n"
NODE_PATCH = """\
apiVersion: v1alpha1
kind: LinkConfig
name: eth0
addresses:
  - address: {address}/16
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    # Of the largest single process.
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s {self.megabytes:5.0f} MB"


def measure(*command: str | Path) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-4000:]}")
    return Cost(time.monotonic() - started, usage.ru_maxrss / 1024)


def playbook(name: str, *options: str) -> Cost:
    return measure("ansible-playbook", f"bronze.talos.{name}", *options)


def fastest(costs: Iterable[Cost]) -> Cost:
    """Return the run that other work on the machine has disturbed least."""
    return min(costs, key=lambda cost: cost.seconds)


def make_room_for_nodes(cluster_dir: Path) -> None:
    """Talos's default pod subnet has room for only 256 nodes."""
    patch = cluster_dir / "group_patches/all/subnets.yaml"
    patch.parent.mkdir(parents=True, exist_ok=True)
    patch.write_text(SUBNET_PATCH)


def give_each_node_a_patch(cluster_dir: Path) -> None:
    patch = cluster_dir / "group_patches" / "all" / "address.yaml.j2"
    patch.parent.mkdir(parents=True, exist_ok=True)
    patch.write_text(NODE_PATCH.format(address="{{ ansible_host }}"))


def verdict(what: str, ratio: float, most: float) -> list[str]:
    """Print the ratio, and return a message if it misses its target."""
    print(f"{what}: {ratio:.2f} (at most {most})", flush=True)
    return [f"Missed: {what}"] if ratio > most else []
