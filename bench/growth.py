"""Whether the CPU time and the memory of `validate`, `render` and `plan` grow faster than the hosts.

`validate` and `render` run as a user runs them. `plan` runs on a lab in memory, whose share is taken off.
Every host has a templated patch, a folder of patches and a firewall. Hosts in one rack get the same patches, since
the 80 ms that talosctl takes to validate each distinct config would hide the growth of everything else.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from large_lab import BUILT_BY_SITE, CONTROLPLANES, LargeLab, cpu_seconds
from measuring import Cost, fastest, verdict

HERE = Path(__file__).resolve().parent
CLUSTER = Path("clusters/lab")
BASE = Path("base")
RACKS = 3
# The smaller sizes run twice, since the throw-away RSA key of `validate` takes a random time of up to seconds.
SHORT_RUNS = 2
# How much more each further host may cost in the large cluster than in the small one. It leaves room for noise.
MOST_MARGINAL_GROWTH = 1.5
# In a small cluster the largest process is talosctl, so the memory for each further host has a limit of its own.
MOST_KILOBYTES_FOR_A_HOST = 100

SUBNET_PATCH = "cluster: {network: {podSubnets: [10.128.0.0/11]}}\n"
RACK_PATCH = "machine: {nodeLabels: {example.com/rack: {{ rack }} }}\n"
HOST_PATCH = "machine: {sysctls: {vm.swappiness: '10'}}\n"
FIREWALL_PATCH = """\
apiVersion: v1alpha1
kind: NetworkRuleConfig
name: kubelet
portSelector: {ports: [10250], protocol: tcp}
ingress: [{subnet: 127.0.0.0/8}]
"""


class Checkout:
    """The lab's project, whose inventory lists as many of the machines as are asked for."""

    def __init__(self) -> None:
        self._inventory: dict[str, Any] = yaml.load(Path("inventory.yml").read_text(), yaml.CSafeLoader)
        self._inventory["all"]["vars"] |= {"talos_cni": "flannel", "talos_gitops": "none", "rack": "rack0"}
        self._group = self._inventory["all"]["children"]["talos_worker"]
        self._workers = list(self._group["hosts"].items())
        for name, text in (
            ("subnets.yaml", SUBNET_PATCH),
            ("rack.yaml.j2", RACK_PATCH),
            ("firewall.yaml", FIREWALL_PATCH),
        ):
            write(CLUSTER / "group_patches/all" / name, text)

    def resize(self, size: int) -> None:
        self.size = size
        hosts = self._group["hosts"] = dict(self._workers[: size - CONTROLPLANES])
        for number, (name, variables) in enumerate(hosts.items()):
            variables["rack"] = f"rack{number % RACKS}"
            write(CLUSTER / "host_patches" / name / "sysctls.yaml", HOST_PATCH)
        write(Path("inventory.yml"), yaml.dump(self._inventory, Dumper=yaml.CSafeDumper, sort_keys=False))

    def copy_as_base(self) -> None:
        """Make the checkout that a pull request is compared with. It lacks one label on every node."""
        shutil.rmtree(BASE, ignore_errors=True)
        shutil.copytree(CLUSTER, BASE / CLUSTER, ignore=shutil.ignore_patterns("out", "rack.yaml.j2"))
        shutil.copy("inventory.yml", BASE)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def offline(name: str, *options: str) -> Cost:
    """A program's peak of memory begins at its parent's, so a small process has to start it."""
    script = "import sys, measuring; print(measuring.playbook(*sys.argv[1:]).megabytes)"
    environment = os.environ | {"PYTHONPATH": str(HERE)}
    began = cpu_seconds()
    megabytes = subprocess.check_output([sys.executable, "-c", script, name, *options], env=environment)
    return Cost(cpu_seconds() - began, float(megabytes))


def misses(name: str, costs: dict[int, Cost]) -> list[str]:
    """The fixed cost of a run could hide a quadratic term in a plain ratio, so the slopes are compared too."""
    (small, before), (middle, between), (large, after) = costs.items()
    early = (between.seconds - before.seconds) / (middle - small)
    late = (after.seconds - between.seconds) / (large - middle)
    kilobytes = (after.megabytes - before.megabytes) * 1024 / (large - small)
    sizes = f"{large} hosts against {small}"
    return [
        *verdict(f"{name}, time of {sizes}", after.seconds / before.seconds, large / small),
        *verdict(f"{name}, memory of {sizes}", after.megabytes / before.megabytes, large / small),
        *verdict(f"{name}, time for each host above {middle} against below", late / early, MOST_MARGINAL_GROWTH),
        *verdict(f"{name}, kB for each further host", kilobytes, MOST_KILOBYTES_FOR_A_HOST),
    ]


def first_render() -> Cost:
    for folder in (CLUSTER / "out", Path("cache")):
        shutil.rmtree(folder, ignore_errors=True)
    return offline("render")


def run(sizes: list[int]) -> list[str]:
    lab = LargeLab(Path.cwd(), sizes[-1])
    checkout = Checkout()
    checkout.resize(BUILT_BY_SITE)
    lab.build()
    # On the lab, the playbook runs in a process that has started Ansible already.
    start = offline("plan", "--syntax-check", "--inventory", "localhost,")

    def plan() -> Cost:
        lab.grow_to(checkout.size)
        cost = lab.cost_of("plan", talos_fail_on_drift=True)
        return Cost(start.seconds + cost.seconds, cost.megabytes)

    runs: dict[str, Callable[[], Cost]] = {
        "validate": partial(offline, "validate"),
        "validate, compared": partial(offline, "validate", "--extra-vars", f"talos_compare={BASE}"),
        "render, at first": first_render,
        "render, repeated": partial(offline, "render"),
        "plan": plan,
    }
    costs: dict[str, dict[int, Cost]] = {name: {} for name in runs}
    for size in sizes:
        checkout.resize(size)
        checkout.copy_as_base()
        for name, once in runs.items():
            costs[name][size] = fastest(once() for _ in range(1 if size == sizes[-1] else SHORT_RUNS))
            print(f"{size:4} hosts  {name:20}{costs[name][size]}", flush=True)
    return [miss for name, by_size in costs.items() for miss in misses(name, by_size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[500, 5000], help="a small and a large number of hosts")
    small, large = sorted(parser.parse_args().sizes)
    os.environ.pop("LAB_MEMO", None)
    with tempfile.TemporaryDirectory(prefix="bronze-bench-") as directory, chdir(directory):
        os.environ["XDG_CACHE_HOME"] = f"{directory}/cache"
        missed = run([small, small + (large - small) // 3, large])
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
