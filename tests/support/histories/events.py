"""What happens between two runs. Each event draws its details, acts, and says what it did."""

import json
import subprocess
from contextlib import suppress

from support.histories.checkouts import DISCARDING
from support.histories.world import CONTROLPLANES, WORKERS

LIVE_PATCH = "machine: {{sysctls: {{vm.swappiness: '{}'}}}}"
REBOOT_PATCH = "machine: {{env: {{BUILD: '{}'}}}}"
FAULTS = ("down", "fallback", "dropped-reboot", "failing-installer", "no-mirror", "kubelet-down", "etcd-unhealthy")
# A worker that is off or not Ready would fault the volume of one replica all by itself.
FOR_CONTROLPLANES = ("down", "kubelet-down", "etcd-unhealthy")


class NotPossible(Exception):
    """The event has nothing to act on."""


def _one_host(world, chance, *groups):
    return chance.choice(sorted(world.hosts(*groups)))


def _members(top, host):
    return next(group["hosts"] for group in top["children"].values() if host in group["hosts"])


def _relabel(top, host, label):
    """The Node keeps its name."""
    own = _members(top, host)
    own[label] = {"talos_hostname": host, **own.pop(host)}


def rename_host(world, chance):
    host = _one_host(world, chance)
    with world.editing() as top:
        _relabel(top, host, f"{host}x")
    return f"{host} is renamed to {host}x, and keeps its hostname"


def rename_node(world, chance):
    host = _one_host(world, chance, WORKERS)
    hostname = f"node{chance.randrange(100, 1000)}"
    with world.editing() as top:
        _members(top, host)[host]["talos_hostname"] = hostname
    return f"{host} gets the hostname {hostname}"


def swap_hosts(world, chance):
    first, second = chance.sample(sorted(world.hosts(CONTROLPLANES if len(world.hosts(WORKERS)) < 2 else WORKERS)), 2)
    with world.editing() as top:
        hosts = _members(top, first)
        hosts[first], hosts[second] = ({"talos_hostname": name, **hosts[name]} for name in (second, first))
    return f"{first} and {second} trade names, and keep their hostnames"


def add_host(world, chance):
    address = next(address for address, name in world.machines.items() if name == "spare1")
    if address in [own["ansible_host"] for own in world.hosts().values()]:
        raise NotPossible("no machine is left to add")
    group = chance.choice([CONTROLPLANES, WORKERS, WORKERS])
    with world.editing() as top:
        top["children"][group]["hosts"]["extra"] = {"ansible_host": address}
    return f"extra is added to {group}"


def drop_host(world, chance):
    if len(world.hosts(WORKERS)) < 3:
        raise NotPossible("no worker can be spared")
    host = _one_host(world, chance, WORKERS)
    with world.editing() as top:
        del _members(top, host)[host]
    return f"{host} is dropped from the inventory"


def change_address(world, chance):
    host = _one_host(world, chance, WORKERS)
    machine, old = world.machine(host), world.hosts()[host]["ansible_host"]
    new = world.lab.fault("dhcp", machine)
    del world.machines[old]
    world.machines[new] = machine
    world.project.set(host, ansible_host=new)
    # The lease cannot be taken back.
    world.earlier_inventories = [text.replace(f" {old}\n", f" {new}\n") for text in world.earlier_inventories]
    return f"{host} gets another address"


def _set_for_a_host(world, chance, **variables):
    host = _one_host(world, chance)
    with world.editing() as top:
        _members(top, host)[host].update(variables)
    return f"{host} gets {json.dumps(variables)}"


def change_talos(world, chance):
    return _set_for_a_host(world, chance, talos_version=f"v1.12.{chance.randrange(7, 10)}")


def change_kubernetes(world, chance):
    with world.editing() as top:
        patch = int(top["vars"]["talos_kubernetes_version"].rpartition(".")[2]) + chance.randrange(1, 3)
        top["vars"]["talos_kubernetes_version"] = f"v1.34.{patch}"
    return f"Kubernetes becomes v1.34.{patch}"


def raise_contract(world, _):
    with world.editing() as top:
        top["vars"]["talos_config_contract"] = "v1.12"
    return "the contract becomes v1.12"


def add_extension(world, chance):
    return _set_for_a_host(world, chance, talos_extensions=["siderolabs/intel-ucode"])


def add_patch(world, chance):
    return _set_for_a_host(
        world, chance, talos_patches=chance.choice([LIVE_PATCH, REBOOT_PATCH]).format(chance.randrange(1, 60))
    )


def take_back(world, _):
    if not world.earlier_inventories:
        raise NotPossible("there is no edit to take back")
    world.project.inventory.write_text(world.earlier_inventories.pop())
    return "the last edit is taken back"


def break_something(world, chance):
    """One fault at a time: two can cost quorum or a volume whatever the collection does."""
    world.lift_faults()
    name = chance.choice(FAULTS)
    machine = world.machine(_one_host(world, chance, *([CONTROLPLANES] if name in FOR_CONTROLPLANES else [])))
    world.add_fault(name, machine)
    # What the fault itself costs must be on record before the next run is judged.
    world.lab.sleep(1)
    return f"the machine {machine} gets the fault {name}"


def lift_faults(world, _):
    world.lift_faults()
    return "the faults are lifted"


def patch_by_hand(world, chance):
    host, mode = _one_host(world, chance), chance.choice(["no-reboot", "staged"])
    patch = LIVE_PATCH.format(chance.randrange(60, 100))
    # The machine may be down, or not a member.
    with suppress(subprocess.CalledProcessError):
        world.project.talosctl(world.hosts()[host]["ansible_host"], "patch", "mc", f"--mode={mode}", "--patch", patch)
    return f"talosctl patches {host} in the mode {mode}"


def label_by_hand(world, chance):
    node = chance.choice(sorted(each["metadata"]["name"] for each in world.lab.get("nodes")))
    world.lab.kubectl("label", "node", node, f"rack={chance.randrange(9)}", "--overwrite")
    return f"kubectl labels the Node {node}"


def delete_pods_by_hand(world, chance):
    namespace = chance.choice(["default", "longhorn-system"])
    selector = "app=longhorn-manager" if namespace == "longhorn-system" else "app"
    world.lab.kubectl("delete", "pods", "--namespace", namespace, "--selector", selector, "--wait=false")
    return f"kubectl deletes the pods {selector} in {namespace}"


def commit(world, _):
    world.checkouts.commit()
    return "everything is committed"


def pull(world, _):
    world.checkouts.pull()
    return "the teammate pulls"


def discard_changes(world, chance):
    arguments = chance.choice(DISCARDING)
    world.checkouts.checkout(is_teammate=False).git(*arguments)
    return f"git {' '.join(arguments)}"


WEIGHTS = {
    rename_host: 3,
    rename_node: 1,
    swap_hosts: 1,
    add_host: 2,
    drop_host: 1,
    change_address: 1,
    change_talos: 2,
    change_kubernetes: 1,
    add_extension: 1,
    add_patch: 3,
    take_back: 2,
    break_something: 3,
    lift_faults: 1,
    patch_by_hand: 2,
    label_by_hand: 1,
    delete_pods_by_hand: 1,
}


# Most edits of the inventory would keep every later rotation from beginning.
GIT_WEIGHTS = {commit: 6, pull: 3, discard_changes: 8, rename_host: 1, change_talos: 1, add_patch: 1, take_back: 1}


def happen(world, chance):
    """Draw an event, and return what it did."""
    weights = WEIGHTS | ({raise_contract: 8} if world.with_moves else {})
    if world.is_short:
        # There are seven faults to reach.
        weights[break_something] = 7
    if world.checkouts:
        weights = GIT_WEIGHTS
    (event,) = chance.choices(list(weights), list(weights.values()))
    try:
        text = event(world, chance)
    except NotPossible as reason:
        return str(reason)
    world.reached.add(("event", event.__name__))
    return text
