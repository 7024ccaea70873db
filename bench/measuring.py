"""What the benchmarks share: timing a command, each node's patch, and the release that they are compared with."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
# It ran talosctl twice for each node that has a patch of its own, and took a task for each change.
FIRST_RELEASE = "53009e5"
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


def first_release(name: str, *options: str) -> Cost:
    """The same playbook, from the working directory, with that release's code."""
    root = Path("first-release").absolute()
    collection = root / "ansible_collections" / "bronze" / "talos"
    if not collection.exists():
        collection.mkdir(parents=True)
        archive = subprocess.run(["git", "-C", CHECKOUT, "archive", FIRST_RELEASE], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", collection], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", collection / "plugins"], check=True)
    # It lacks the callback that the lab's ansible.cfg names.
    environment = f"ANSIBLE_COLLECTIONS_PATH={root}", "ANSIBLE_STDOUT_CALLBACK=default"
    return measure("env", *environment, "ansible-playbook", f"bronze.talos.{name}", *options)


def give_each_node_a_patch(cluster_dir: Path) -> None:
    patch = cluster_dir / "group_patches" / "all" / "address.yaml.j2"
    patch.parent.mkdir(parents=True, exist_ok=True)
    patch.write_text(NODE_PATCH.format(address="{{ ansible_host }}"))


def verdict(what: str, ratio: float, most: float) -> list[str]:
    """The miss, if it is one."""
    print(f"{what}: {ratio:.2f} (at most {most})", flush=True)
    return [f"Missed: {what}"] * (ratio > most)
