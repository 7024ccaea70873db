"""The resources that describe a machine, its network and its place in the cluster."""

from __future__ import annotations

import hashlib
import ipaddress
from typing import Any

from lab.talos.call import Call
from lab.talos.machine import Machine, Phase
from lab.talos.resources.types import Specs, resource


@resource("Versions.runtime.talos.dev", "runtime", "version")
def version(call: Call) -> Specs:
    return {"version": {"version": call.machine.talos_version}}


@resource("UnattendedInstallStatuses.runtime.talos.dev", "runtime", "phase", since=14)
def unattended_install(call: Call) -> Specs:
    machine = call.machine
    if not (machine.config and machine.config.unattended_install):
        return {}
    error, phase = machine.boot.install_error, "installed"
    if machine.phase is Phase.INSTALLING:
        stuck = "failed" if machine.storage.install_target(machine.config) else "pending"
        phase = "waiting-for-reboot" if machine.installed else stuck if error else "installing"
    spec = {"image": machine.config.installer, "phase": phase, "error": error}
    return {"unattended-install": {key: value for key, value in spec.items() if value}}


@resource("MachineConfigs.config.talos.dev", "config", sensitive=True)
def machine_config(call: Call) -> Specs:
    machine = call.machine
    configs = {"v1alpha1": machine.config, "persistent": machine.stored_config if machine.boot.applied else None}
    return {name: config.text for name, config in configs.items() if config}


@resource("MachineTypes.config.talos.dev", "config")
def machine_type(call: Call) -> Specs:
    return {"machine-type": call.machine.role if call.machine.config else "unknown"}


@resource("SystemInformations.hardware.talos.dev", "hardware", "manufacturer", "productName", "uuid")
def system_information(call: Call) -> Specs:
    identity = {"serialnumber": call.machine.serial, "uuid": call.machine.uuid}
    return {"systeminformation": {"manufacturer": "Lab", "productName": "Simulated Server", **identity}}


@resource("PlatformMetadatas.talos.dev", "runtime", "platform")
def platform_metadata(call: Call) -> Specs:
    return {"platformmetadata": {"platform": "metal"}}


@resource("SecurityStates.talos.dev", "runtime", "secureBoot")
def security_state(call: Call) -> Specs:
    state: dict[str, object] = {"secureBoot": bool(call.machine.trusted_signer), "bootedWithUKI": True}
    if signer := call.machine.image.signer:
        state["pcrSigningKeyFingerprint"] = hashlib.sha256(signer.encode()).digest().hex(":").upper()
    return {"securitystate": state}


@resource(
    "ExtensionStatuses.runtime.talos.dev", "runtime", "metadata.name", "metadata.version", extra_aliases=("extensions",)
)
def extensions(call: Call) -> Specs:
    image = call.machine.image
    items = [{"name": name, "version": "v1.0.0", "author": "Sidero Labs"} for name in image.extensions]
    if image.schematic_id:
        schematic = {
            "version": image.schematic_id,
            "author": f"Image Factory ({image.factory})",
            "extraInfo": image.schematic,
        }
        items.append({"name": "schematic", **schematic})
    common = {"description": "", "compatibility": {"talos": {"version": ">= 1.0.0"}}}
    return {str(index): {"image": f"{index}.sqsh", "metadata": item | common} for index, item in enumerate(items)}


@resource(
    "LinkStatuses.net.talos.dev",
    "network",
    "type",
    "kind",
    "hardwareAddr",
    "linkState",
    extra_aliases=("link", "links"),
)
def links(call: Call) -> Specs:
    def link(index: int, link_type: str, kind: str, address: str, **more: Any) -> dict[str, Any]:
        state = {"mtu": 1500, "operationalState": "up", "linkState": True, "slaveKind": "", "permanentAddr": ""}
        return {"index": index, "type": link_type, "kind": kind, "hardwareAddr": address, **state, **more}

    mac = call.machine.mac
    cards = enumerate(call.machine.links, start=8)
    return {
        "lo": link(1, "loopback", "", "00:00:00:00:00:00"),
        "dummy0": link(3, "ether", "dummy", f"de:ad{mac[5:]}", operationalState="down", linkState=False),
        **{card.name: link(index, "ether", "", card.mac, **card.hardware()) for index, card in cards},
    }


def _vips(call: Call) -> list[str]:
    is_holder = call.site.gateway.election.holder is call.machine
    return [str(ipaddress.ip_interface(call.site.block.vip))] if is_holder and call.site.block.has_vip else []


@resource("AddressSpecs.net.talos.dev", "network", served_in="network-config")
def address_specs(call: Call) -> Specs:
    """Before they are merged, each has an ID that begins with its source."""
    offered = call.site.block.offered(call.machine.lease, with_dhcp=True)
    uplink = call.machine.links[0].name
    sources = {"127.0.0.1/8": ("default", "lo")}
    for prefix in call.machine.prefixes:
        if prefix not in offered:
            sources[prefix] = ("configuration", uplink)
        # The kernel does SLAAC, so such an address has a status and no spec.
        elif ":" not in prefix:
            sources[prefix] = (f"dhcp4/{uplink}", uplink)
    sources |= dict.fromkeys(_vips(call), (f"vip/{uplink}", uplink))
    return {
        f"{source}/{link}/{prefix}": {
            "address": prefix,
            "linkName": link,
            "layer": "operator" if "/" in source else source,
        }
        for prefix, (source, link) in sources.items()
    }


@resource("AddressStatuses.net.talos.dev", "network", "address", "linkName", extra_aliases=("address", "addresses"))
def addresses(call: Call) -> Specs:
    prefixes = [*call.machine.prefixes, *_vips(call)]
    held = [
        ("lo", 1, "127.0.0.1/8", "host"),
        *((call.machine.links[0].name, 8, prefix, "global") for prefix in prefixes),
    ]
    return {
        f"{link}/{prefix}": {
            "address": prefix,
            "linkIndex": index,
            "linkName": link,
            "family": "inet6" if ":" in prefix else "inet4",
            "scope": scope,
            "flags": "permanent",
        }
        for link, index, prefix, scope in held
    }


@resource("NodeAddresses.net.talos.dev", "network", "addresses")
def node_addresses(call: Call) -> Specs:
    prefixes = call.machine.prefixes
    names = ("accumulative", "current", "routed", "accumulative-no-k8s", "current-no-k8s", "routed-no-k8s")
    lists = {"default": prefixes[:1], **dict.fromkeys(names, prefixes)}
    return {name: {"addresses": held, "sortAlgorithm": "v1"} for name, held in lists.items()}


@resource("HostnameStatuses.net.talos.dev", "network", "hostname", "domainname", extra_aliases=("hostname",))
def hostname(call: Call) -> Specs:
    host, _, domain = call.machine.full_hostname.partition(".")
    return {"hostname": {"hostname": host, "domainname": domain}}


@resource("Nodenames.kubernetes.talos.dev", "k8s", "nodename")
def nodename(call: Call) -> Specs:
    spec = {"nodename": call.machine.nodename, "hostnameVersion": "1", "skipNodeRegistration": False}
    return {"nodename": spec} if call.machine.config else {}


@resource("KubeletSpecs.kubernetes.talos.dev", "k8s")
def kubelet_spec(call: Call) -> Specs:
    if not call.machine.booted:
        return {}
    mounts = call.config.get("machine.kubelet.extraMounts", [])
    return {"kubelet": {"image": call.config.images.get("kubelet", ""), "extraMounts": mounts, "config": {}}}


@resource("EtcdMembers.etcd.talos.dev", "etcd", "memberID")
def etcd_member(call: Call) -> Specs:
    member = call.machine.etcd
    return {"local": {"memberID": f"{member.id:016x}"}} if member and member.healthy else {}


@resource("Infos.cluster.talos.dev", "cluster", "clusterId", "clusterName")
def cluster_info(call: Call) -> Specs:
    if not (config := call.machine.config):
        return {}
    return {"current": {"clusterId": config.get("cluster.id"), "clusterName": config.get("cluster.clusterName")}}


def _api_port(machine: Machine) -> int:
    config = machine.config or machine.stored_config
    return config.api_port if config else 0


@resource("Members.cluster.talos.dev", "cluster", "hostname", "machineType", "operatingSystem", "addresses")
def members(call: Call) -> Specs:
    def cluster_id(machine: Machine) -> object:
        # The discovery service remembers a machine for a while after it goes down.
        config = machine.config or machine.stored_config
        return config.get("cluster.id") if config and config.get("cluster.discovery.enabled") else None

    ours = cluster_id(call.machine)
    return {
        machine.hostname: {
            "nodeId": machine.uuid.replace("-", ""),
            "addresses": machine.addresses or [machine.address],
            "hostname": machine.full_hostname,
            "machineType": machine.role,
            "operatingSystem": f"Talos ({machine.talos_version})",
            **({"controlPlane": {"port": _api_port(machine)}} if machine.is_controlplane else {}),
        }
        for machine in call.site.machines
        if ours and cluster_id(machine) == ours
    }


@resource("Manifests.kubernetes.talos.dev", "controlplane")
def manifests(call: Call) -> Specs:
    machine = call.machine
    return call.site.kubernetes.manifests(machine) if machine.config and machine.is_controlplane else {}
