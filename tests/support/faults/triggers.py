"""What a user does that meets a fault. Each takes the cluster and the host, and gives the error of its run, if any."""

import json

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from support.interruptions import commands
from support.lab import wait_until

# Long enough for whatever is healthy, so that a wait gives up only on the fault.
PATIENCE = {"talos_wait_timeout": 60}


def nothing(cluster, host):
    return None


def power_cycle(cluster, host):
    cluster.lab.fault("down", host)
    cluster.lab.fault("up", host)


def power_off(cluster, host):
    cluster.lab.fault("down", host)


def reboot(cluster, host):
    return _attempt(commands.operation("reboot"), cluster, talos_nodes=host, talos_confirm="lab")


def upgrade(cluster, host):

    cluster.project.set(host, talos_schematic=cluster.new_schematic())
    return _attempt(commands.operation("upgrade"), cluster, limit=[host])


def site(cluster, host):
    return _attempt(commands.site, cluster)


def change_kubelet(cluster, host):
    """With talosctl, since `site` would put the old config back."""
    patch = {"machine": {"kubelet": {"extraArgs": {"max-pods": "150"}}}}
    cluster.project.talosctl(cluster.lab.address(host), "patch", "machineconfig", "--patch", json.dumps(patch))


def wipe_ephemeral(cluster, host):
    """The machine keeps its config, leaves etcd, and has to pull its images again."""
    options = ("--system-labels-to-wipe=EPHEMERAL", "--reboot", "--wait=false")
    cluster.project.talosctl(cluster.lab.address(host), "reset", *options)


def wait_to_join_etcd(cluster, host):
    wipe_ephemeral(cluster, host)
    machine = cluster.lab.world.site.machine(host)
    boot = machine.boot
    while machine.boot is boot or not machine.booted:
        cluster.lab.sleep(0.05)


def restart_cni(cluster, host):
    for pod in cluster.lab.get("pods", namespace="kube-system"):
        if pod["spec"].get("nodeName") == host and pod["metadata"]["labels"].get("k8s-app") == "cilium":
            cluster.lab.kubectl("delete", "pod", pod["metadata"]["name"], "--namespace=kube-system")


def outage(cluster, host):
    """It is off until Longhorn has noticed."""
    cluster.lab.fault("down", host)
    wait_until(lambda: "degraded" in cluster.robustness().values(), "a degraded volume")
    cluster.lab.fault("up", host)


def hang_kubelet(cluster, host):
    cluster.lab.fault("kubelet-down", host)


def _attempt(command, cluster, **variables):
    try:
        command(cluster, **PATIENCE, **variables)
    except TalosError as error:
        return error
    return None
