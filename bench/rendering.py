"""How long `render` takes when each node has an address of its own, beside talhelper and topf if at hand."""

import ipaddress
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import yaml
from measuring import (
    NODE_PATCH,
    SUBNET_PATCH,
    Cost,
    fastest,
    give_each_node_a_patch,
    make_room_for_nodes,
    measure,
    playbook,
    verdict,
)

from lab import programs

# Never dialled.
NETWORK = ipaddress.ip_network("198.18.0.0/16")
ENDPOINT, TALOS, KUBERNETES, DISK = f"https://{NETWORK[1]}:6443", "v1.12.6", "v1.34.3", "/dev/sda"
CONTROLPLANES, RUNS, MOST_MEGABYTES = 3, 3, 200


def write_projects(size: int) -> None:
    """The same cluster for each of the three tools."""
    nodes = [(f"node{number}", str(NETWORK[256 + number]), number < CONTROLPLANES) for number in range(size)]
    shared = {"cluster_name": "bench", "endpoint": ENDPOINT, "version": TALOS, "config_contract": "v1.12"}
    shared |= {"kubernetes_version": KUBERNETES, "install_disk": DISK, "cni": "flannel"}
    groups = {
        group: {"hosts": {name: {"ansible_host": address} for name, address, leads in nodes if leads == is_leading}}
        for group, is_leading in (("talos_controlplane", True), ("talos_worker", False))
    }
    common = {"clusterName": "bench", "talosVersion": TALOS, "kubernetesVersion": KUBERNETES}
    files = {
        "inventory.yml": {
            "all": {"vars": {f"talos_{key}": value for key, value in shared.items()}, "children": groups}
        },
        "empty.yml": [{"hosts": "localhost", "gather_facts": False, "tasks": []}],
        "talconfig.yaml": {
            **common,
            "endpoint": ENDPOINT,
            "patches": [SUBNET_PATCH],
            "nodes": [
                {"hostname": name, "ipAddress": address, "controlPlane": leads, "installDisk": DISK}
                | {"patches": [NODE_PATCH.format(address=address)]}
                for name, address, leads in nodes
            ],
        },
        "topf.yaml": {
            **common,
            "clusterEndpoint": ENDPOINT,
            "nodes": [
                {"host": name, "ip": address, "role": "control-plane" if leads else "worker"}
                for name, address, leads in nodes
            ],
        },
    }
    for name, content in files.items():
        Path(name).write_text(yaml.safe_dump(content))
    Path("all").mkdir()
    Path("all/address.yaml.tpl").write_text(NODE_PATCH.format(address="{{ .Node.IP }}"))
    Path("all/subnets.yaml").write_text(SUBNET_PATCH)
    make_room_for_nodes(Path("clusters/bench"))
    give_each_node_a_patch(Path("clusters/bench"))
    measure("talosctl", "gen", "secrets", "--output-file", "secrets.yaml")
    for copy in ("talsecret.yaml", "clusters/bench/secrets.yaml"):
        shutil.copy("secrets.yaml", copy)


def afresh(run: Callable[[], Cost]) -> Callable[[], Cost]:
    def without_memory() -> Cost:
        for folder in ("clusters/bench/out", "cache"):
            shutil.rmtree(folder, ignore_errors=True)
        return run()

    return without_memory


def costs_of(size: int, *, with_first_times: bool) -> dict[str, Cost]:
    peers = {
        "talhelper": ["genconfig", "--offline-mode", "--no-gitignore", "--out-dir", "by-talhelper"],
        "topf": ["--confirm=false", "render", "--output", "by-topf"],
    }
    runs: dict[str, Callable[[], Cost]] = {"an empty playbook": partial(measure, "ansible-playbook", "empty.yml")}
    if with_first_times:
        runs["render, at first"] = afresh(partial(playbook, "render"))
    runs["render, repeated"] = partial(playbook, "render")
    runs |= {
        name: partial(measure, programs.folder() / name, *options)
        for name, options in peers.items()
        if (programs.folder() / name).is_file()
    }
    with tempfile.TemporaryDirectory(prefix="bronze-bench-") as directory, chdir(directory):
        os.environ |= {"ANSIBLE_INVENTORY": "inventory.yml", "XDG_CACHE_HOME": f"{directory}/cache"}
        write_projects(size)
        playbook("render")
        # The commands take turns, so that a slow spell of the machine does not fall on one of them alone.
        rounds = [{name: run() for name, run in runs.items()} for _ in range(RUNS)]
    costs = {name: fastest(each[name] for each in rounds) for name in runs}
    for name, cost in costs.items():
        print(f"{size:4} nodes  {name:18}{cost}", flush=True)
    return costs


def main() -> None:
    os.environ["LAB_PROGRAMS"] = str(programs.folder())
    small, large = costs_of(100, with_first_times=True), costs_of(1000, with_first_times=False)
    repeated = "render, repeated"
    missed = verdict(
        "100 nodes repeated, against an empty playbook", small[repeated].seconds / small["an empty playbook"].seconds, 3
    )
    missed += verdict("1,000 nodes repeated, in MB", large[repeated].megabytes, MOST_MEGABYTES)
    if "talhelper" in large:
        missed += verdict(
            "1,000 nodes repeated, against talhelper", large[repeated].seconds / large["talhelper"].seconds, 1
        )
    else:
        print("Not compared with talhelper, since LAB_PROGRAMS has none.")
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
