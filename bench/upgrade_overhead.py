"""How long upgrade.yml takes for ten workers, against a loop of kubectl drain, talosctl upgrade and kubectl uncordon.

Both upgrade the same workers of one lab by one patch release, and both begin with the same pods. The time for which
the machines are off is subtracted from both. All else counts, also the playbook's start, checks and etcd snapshot.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from measuring import Cost, give_each_node_a_patch, measure, playbook, verdict

HERE = Path(__file__).resolve().parent
# This guards the figure that was reached, with room for noise. The playbook reads each machine before and after its
# reboot, one kind of resource in each process. So it starts talosctl about 30 times for each node, and the loop once.
MOST_OF_SHELL_LOOP = 3.0
REBOOT_SECONDS = 1
PODS_PER_WORKER = 5
INSTALLED, BY_PLAYBOOK, BY_LOOP = "v1.12.6", "v1.12.7", "v1.12.8"
KUBECTL = ("kubectl", "--kubeconfig", "clusters/lab/out/kubeconfig")
TALOSCTL = ("talosctl", "--talosconfig", "clusters/lab/out/talosconfig")


def read_json(*command: str) -> Any:
    return json.loads(subprocess.run([*command, "--output", "json"], capture_output=True, check=True).stdout)


def worker_addresses() -> dict[str, str]:
    hosts = yaml.safe_load(Path("inventory.yml").read_text())["all"]["children"]["talos_worker"]["hosts"]
    return {name: host["ansible_host"] for name, host in hosts.items()}


def spread_pods(workers: int) -> None:
    """An upgrade leaves its last node empty, so each contestant gets new pods."""
    measure(*KUBECTL, "delete", "deployment", "web", "--ignore-not-found", "--cascade=foreground")
    pods = f"--replicas={workers * PODS_PER_WORKER}"
    measure(*KUBECTL, "create", "deployment", "web", "--image=registry.example.com/web", pods)
    measure(*KUBECTL, "rollout", "status", "deployment/web", "--timeout=5m")


def installer_image(address: str, version: str) -> str:
    config = read_json(*TALOSCTL, "--nodes", address, "get", "machineconfig", "v1alpha1")["spec"]
    image = next(yaml.safe_load_all(config))["machine"]["install"]["image"]
    return f"{image.rpartition(':')[0]}:{version}"


def require_upgraded(workers: dict[str, str], version: str) -> None:
    for name, address in workers.items():
        running = read_json(*TALOSCTL, "--nodes", address, "get", "version")["spec"]["version"]
        if running != version:
            sys.exit(f"{name} runs Talos {running} instead of {version}")
        if read_json(*KUBECTL, "get", "node", name)["spec"].get("unschedulable"):
            sys.exit(f"{name} is still cordoned")
    measure("lab", "audit", ".")


def compare(workers: dict[str, str]) -> dict[str, Cost]:
    give_each_node_a_patch(Path("clusters/lab"))
    playbook("site")

    spread_pods(len(workers))
    by_playbook = playbook("upgrade", "--limit", "talos_worker", "--extra-vars", f"talos_version={BY_PLAYBOOK}")
    require_upgraded(workers, BY_PLAYBOOK)

    spread_pods(len(workers))
    image = installer_image(workers["w1"], BY_LOOP)
    by_loop = measure(HERE / "upgrade_loop.sh", image, *(f"{name}={address}" for name, address in workers.items()))
    require_upgraded(workers, BY_LOOP)
    return {"upgrade": by_playbook, "shell loop": by_loop}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=10)
    workers = parser.parse_args().workers
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    directory = tempfile.mkdtemp(prefix="bronze-bench-")
    os.chdir(directory)
    os.environ["XDG_CACHE_HOME"] = f"{directory}/cache"
    os.environ["KUBECACHEDIR"] = f"{directory}/cache/kubectl"
    machines = "--controlplanes=3", f"--workers={workers}", f"--talos-version={INSTALLED}"
    measure("lab", "up", ".", *machines, f"--reboot-seconds={REBOOT_SECONDS}")
    try:
        costs = compare(worker_addresses())
    finally:
        measure("lab", "down", ".")
        shutil.rmtree(directory)
    overhead = {name: cost.seconds - workers * REBOOT_SECONDS for name, cost in costs.items()}
    for name, cost in costs.items():
        print(f"{workers} workers  {name:12}{cost}  {overhead[name] / workers:.1f} s for each, less its reboot")
    ratio = overhead["upgrade"] / overhead["shell loop"]
    sys.exit("\n".join(verdict("upgrade, against the shell loop", ratio, MOST_OF_SHELL_LOOP)) or 0)


if __name__ == "__main__":
    main()
