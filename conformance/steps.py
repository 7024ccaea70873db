"""The steps. Each runs playbooks as a user would, checks their effect without the collection, and says what it did."""

import socket
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import yaml

from conformance import workload
from conformance.cluster import Cluster
from conformance.errors import Failure
from conformance.inventory import Host
from conformance.options import numbers
from conformance.playbooks import last_lines

HARMLESS_FLAG, HARMLESS_VALUE = "event-ttl", "1h7m0s"
UNKNOWN_FLAG = "conformance-unknown-flag"
# How long `site` waits for the API server that never starts. A real one restarts within about a minute.
BAD_PATCH_SECONDS, BAD_PATCH_SECONDS_ON_LAB = 180, 60


class Skipped(Exception):
    """Its text is the reason that the table shows."""


def site(cluster: Cluster) -> str:
    cluster.playbooks.run("site")

    def create_workload() -> list[str]:
        workload.create(cluster.api, cluster.options.image, cluster.replicas, cluster.memory.canary)
        return []

    cluster.wait("the workload to be created", create_workload)
    return f"{len(cluster.inventory.hosts)} machines"


def patch(cluster: Cluster) -> str:
    _write_flag_patch(cluster, HARMLESS_FLAG, HARMLESS_VALUE)
    cluster.playbooks.run("site")
    flag = f"--{HARMLESS_FLAG}={HARMLESS_VALUE}"

    def unpatched() -> Iterator[str]:
        for pod in cluster.api_server_pods():
            container = pod["spec"]["containers"][0]
            if flag not in [*container.get("command", []), *container.get("args", [])]:
                yield f"{pod['metadata']['name']} lacks it"

    cluster.wait(f"every API server to run with {flag}", unpatched)
    return flag


def bad_patch(cluster: Cluster) -> str:
    controlplanes = cluster.inventory.controlplanes
    if len(controlplanes) < 2:
        raise Skipped("no endpoint outlasts its only API server")
    file = _write_flag_patch(cluster, UNKNOWN_FLAG, "true")
    seconds = BAD_PATCH_SECONDS_ON_LAB if cluster.options.on_lab else BAD_PATCH_SECONDS
    try:
        code, output = cluster.playbooks.attempt("site", talos_wait_timeout=seconds)
    finally:
        file.unlink()
    if not code:
        raise Failure("site succeeded with a flag that no API server knows.")
    broken = [host.name for host in controlplanes if cluster.talos.config_contains(host, UNKNOWN_FLAG)]
    if len(broken) != 1:
        raise Failure(
            f"site must stop at the first control plane, but {len(broken)} have the flag:\n{last_lines(output)}"
        )
    cluster.playbooks.run("site")

    def unrepaired() -> Iterator[str]:
        for host in controlplanes:
            if cluster.talos.config_contains(host, UNKNOWN_FLAG):
                yield f"{host.name} still has the flag"
        for pod in cluster.api_server_pods():
            if not workload.is_ready(pod):
                yield f"{pod['metadata']['name']} is not Ready"

    cluster.wait("the API servers to be repaired", unrepaired)
    return f"stopped at {broken[0]}, and repaired"


def reboot(cluster: Cluster) -> str:
    hosts = [*cluster.inventory.controlplanes, *cluster.inventory.workers[:1]]

    def boot_id(host: Host) -> str:
        return str(cluster.node(host)["status"]["nodeInfo"]["bootID"])

    before = {host.name: boot_id(host) for host in hosts}
    cluster.playbooks.run("reboot", downtime=not cluster.is_highly_available, talos_nodes=list(before))
    cluster.wait(
        "new boot IDs", lambda: [f"{host.name} has its old one" for host in hosts if boot_id(host) == before[host.name]]
    )
    return ", ".join(before)


def talos(cluster: Cluster) -> str:
    target = cluster.options.talos
    if not target:
        raise Skipped("TALOS names no version to go to; the machines need disks for it")
    if all(host.talos == target for host in cluster.inventory.hosts):
        raise Skipped(f"the machines were installed with {target}")
    cluster.memory.versions["talos_version"] = target
    _upgrade_talos(cluster)
    return f"to {target}"


def rollback(cluster: Cluster) -> str:
    target = cluster.memory.versions.get("talos_version")
    if not target:
        raise Skipped("there was no Talos upgrade to roll back")
    upgraded = [host for host in cluster.inventory.hosts if host.talos != target]
    workers = [host for host in upgraded if not host.is_controlplane]
    # An older minor version of Talos may have an etcd that cannot read the data any more.
    controlplanes = [
        host for host in upgraded if host.is_controlplane and numbers(host.talos)[:2] == numbers(target)[:2]
    ]
    hosts = [*controlplanes[:1], *workers[:1]]
    if not hosts:
        raise Skipped("there is no worker, and etcd may not go back by a minor version of Talos")
    names = [host.name for host in hosts]
    cluster.playbooks.run("rollback", downtime=not cluster.is_highly_available, talos_nodes=names)
    cluster.wait("the old version of Talos", lambda: _other_versions(cluster, hosts, None))
    _upgrade_talos(cluster)
    return f"{', '.join(names)}, and upgraded again"


def kubernetes(cluster: Cluster) -> str:
    target = cluster.options.kubernetes
    if not target:
        raise Skipped("KUBERNETES names no version to go to")
    if target == cluster.inventory.kubernetes:
        raise Skipped(f"the cluster was built with {target}")
    cluster.memory.versions["talos_kubernetes_version"] = target
    cluster.playbooks.run("upgrade", downtime=not cluster.is_highly_available)

    def outdated() -> Iterator[str]:
        for node in cluster.api.get("/api/v1/nodes")["items"]:
            if (version := node["status"]["nodeInfo"]["kubeletVersion"]) != target:
                yield f"the kubelet of {node['metadata']['name']} is {version}"
        for pod in cluster.api_server_pods():
            if not (image := pod["spec"]["containers"][0]["image"]).partition("@")[0].endswith(f":{target}"):
                yield f"{pod['metadata']['name']} runs {image}"

    cluster.wait(f"Kubernetes {target}", outdated)
    return f"to {target}"


def contract(cluster: Cluster) -> str:
    target = cluster.options.contract
    if not target:
        raise Skipped("CONTRACT names no newer contract")
    if numbers(target) <= numbers(cluster.inventory.contract)[:2]:
        raise Skipped(f"{target} is not newer than the inventory's {cluster.inventory.contract}")
    cluster.memory.versions["talos_config_contract"] = target
    cluster.playbooks.run("upgrade", downtime=not cluster.is_highly_available, talos_confirm_contract=target)

    def unmoved() -> Iterator[str]:
        recorded = cluster.api.get("/api/v1/namespaces/kube-system/configmaps/bronze-talos")["data"]["contract"]
        if recorded != target:
            yield f"the cluster record has {recorded}"

    cluster.wait(f"contract {target}", unmoved)
    return f"to {target}"


def replace(cluster: Cluster) -> str:
    if not cluster.is_highly_available:
        raise Skipped("it needs three control planes")
    endpoint = _resolve(cluster.inventory.server[0])
    # `remove` refuses a control plane whose own address is the endpoint.
    candidates = [host for host in cluster.inventory.controlplanes if not _resolve(host.address) & endpoint]
    holder = next((host for host in candidates if cluster.talos.addresses(host) & endpoint), None)
    host = holder or (candidates or cluster.inventory.controlplanes)[0]
    old_node = cluster.node(host)["metadata"]["uid"]
    cluster.playbooks.run("remove", talos_nodes=[host.name], talos_confirm=[host.name])
    _wait_for_maintenance(cluster, [host])
    cluster.playbooks.run("site", talos_confirm=[host.name])
    cluster.wait(
        f"a new Node for {host.name}",
        lambda: ["it has its old one"] if cluster.node(host)["metadata"]["uid"] == old_node else [],
    )
    return f"{host.name}, which held the VIP" if holder else f"{host.name}; no control plane held a VIP"


def backup(cluster: Cluster) -> str:
    snapshots = cluster.folder.cluster / "out" / "snapshots"
    before = set(snapshots.glob("*.snapshot"))
    cluster.playbooks.run("backup")
    new = set(snapshots.glob("*.snapshot")) - before
    if len(new) != 1:
        raise Failure(f"backup wrote {len(new)} snapshots to {snapshots}, instead of one.")
    snapshot = new.pop()
    cluster.memory.snapshot = str(snapshot)
    return f"{snapshot.stat().st_size / 1e6:.1f} MB"


def restore(cluster: Cluster) -> str:
    if not cluster.memory.snapshot:
        raise Skipped("there is no backup to restore")
    # The check that follows every step then proves that the snapshot's value is back.
    workload.set_secret(cluster.api, "written after the backup")
    cluster.playbooks.run(
        "restore", downtime=True, talos_snapshot=cluster.memory.snapshot, talos_confirm=[cluster.inventory.name]
    )
    cluster.playbooks.run("site")
    return "then site; a later write was undone"


def rotate(cluster: Cluster) -> str:
    bundle = cluster.folder.cluster / "secrets.yaml"
    before = yaml.safe_load(bundle.read_text())
    names = cluster.options.rotate
    cluster.playbooks.run("rotate", downtime=True, talos_rotate=names, talos_confirm=[cluster.inventory.name])
    if yaml.safe_load(bundle.read_text()) == before:
        raise Failure("rotate left the secrets bundle as it was.")
    cluster.wait(
        "every node to accept the new talosconfig",
        lambda: [
            f"{host.name} lists no address" for host in cluster.inventory.hosts if not cluster.talos.addresses(host)
        ],
    )
    return ", ".join(names)


def destroy(cluster: Cluster) -> str:
    cluster.playbooks.run("destroy", talos_confirm=[cluster.inventory.name])
    _wait_for_maintenance(cluster, cluster.inventory.hosts)
    return "every machine is in maintenance mode"


ACTIONS: dict[str, Callable[[Cluster], str]] = {
    action.__name__: action
    for action in (
        *(site, patch, bad_patch, reboot, talos, rollback, kubernetes),
        *(contract, replace, backup, restore, rotate, destroy),
    )
}


def _write_flag_patch(cluster: Cluster, flag: str, value: str) -> Path:
    settings = {"extraArgs": {flag: value}}
    document: dict[str, object] = {"cluster": {"apiServer": settings}}
    if numbers(cluster.memory.versions.get("talos_config_contract", cluster.inventory.contract)) >= (1, 14):
        document = {"apiVersion": "v1alpha1", "kind": "KubeAPIServerConfig", **settings}
    file = cluster.folder.cluster / "group_patches" / "talos_controlplane" / f"zz-{flag}.yaml"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(document))
    return file


def _upgrade_talos(cluster: Cluster) -> None:
    cluster.playbooks.run("upgrade", downtime=not cluster.is_highly_available)
    target = cluster.options.talos
    cluster.wait(f"Talos {target}", lambda: _other_versions(cluster, cluster.inventory.hosts, target))


def _other_versions(cluster: Cluster, hosts: Sequence[Host], wanted: str | None) -> Iterator[str]:
    """None stands for each host's version in the inventory."""
    for host in hosts:
        if (version := cluster.talos.version(host)) != (wanted or host.talos):
            yield f"{host.name} runs {version}"


def _wait_for_maintenance(cluster: Cluster, hosts: Sequence[Host]) -> None:
    cluster.wait("maintenance mode", lambda: filter(None, map(cluster.talos.maintenance_problem, hosts)))


def _resolve(name: str) -> set[str]:
    try:
        return {str(entry[4][0]) for entry in socket.getaddrinfo(name, None)}
    except OSError as error:
        raise Failure(f"{name} cannot be resolved: {error}") from None
