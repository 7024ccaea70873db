"""Makes things go wrong with a machine."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

from lab import chance, clock
from lab.factory import RELEASE, Image, PullError
from lab.fault_names import MACHINE_FAULTS, TIMED_FAULTS
from lab.layout import LabError
from lab.seam import KUBE_FAULTS
from lab.site import ENDPOINT_DOWN, QUORUM_LOST, Site
from lab.talos.disks import Disk, data_disk
from lab.talos.endpoint.gateway import ETCD_PORT
from lab.talos.links import usual_link
from lab.talos.machine import API_PORT, Machine, Phase
from lab.talos.sequences import Sequencer
from lab.talos.slots import Slots

DHCP_POOL_SUBNET = 200
MACHINE_PORTS = (API_PORT, ETCD_PORT, 6443)
# What other systems leave on a disk: the signature of each partition, by its label.
FOREIGN_PARTITIONS = {
    "linux": {"EFI": "vfat", "boot": "extfs", "root": "lvm2-pv"},
    "zfs": {"zfs-pool": "zfs", "reserved": ""},
    "mbr": {"first": "extfs"},
}


def inject(site: Site, name: str, host: str, value: str) -> str:
    """Returns what there is to print."""
    if name not in MACHINE_FAULTS and name not in KUBE_FAULTS:
        raise LabError(f"there is no fault {name!r}; choose from {', '.join([*MACHINE_FAULTS, *KUBE_FAULTS])}")
    if name in TIMED_FAULTS and not re.fullmatch(r"(\d+(\.\d+)?)?", value):
        raise LabError(f"{name} takes a number of seconds, not {value!r}")
    machine = site.machine(host)
    machine.fault_began[name] = clock.monotonic()
    # Whoever injects a fault has declared the outage that it causes by itself.
    with site.journal.expecting(QUORUM_LOST), site.journal.expecting(ENDPOINT_DOWN):
        if name in ACTIONS:
            ACTIONS[name](site, machine, value)
        else:
            machine.faults[name] = value
        _drop_packets(site, but=machine)
        site.changed(machine)
        _drop_packets(site)
    return machine.lease if name == "dhcp" else ""


def _drop_packets(site: Site, but: Machine | None = None) -> None:
    """A machine's own listeners have to close before its packets are dropped, and may open only afterwards."""
    unplugged = [each for each in site.machines if "unplugged" in each.faults and each is not but]
    site.block.drop_packets(
        [address for each in unplugged for address in each.lan_addresses or [each.lease]], MACHINE_PORTS
    )


def _down(site: Site, machine: Machine, _: str) -> None:
    sequencer = Sequencer(site, machine)
    sequencer.interrupt()
    sequencer.cut_power()


def _up(site: Site, machine: Machine, _: str) -> None:
    if machine.phase is Phase.OFF:
        sequencer = Sequencer(site, machine)
        sequencer.interrupt()
        sequencer.power_on()


def _boot_menu(site: Site, machine: Machine, value: str) -> None:
    if not machine.slots or machine.slots.other not in machine.slots.images:
        raise LabError(f"boot-menu needs a machine that has been upgraded, and {machine.name} has only one image")
    _down(site, machine, value)
    machine.faults["boot-menu"] = ""
    _up(site, machine, value)


def _wipe(site: Site, machine: Machine, value: str) -> None:
    _down(site, machine, value)
    Sequencer(site, machine).wipe(system_disk=True)
    _up(site, machine, value)


def _swap_address(site: Site, machine: Machine, value: str) -> None:
    if not value:
        raise LabError("swap-address needs the other host as its value")
    other = site.machine(value)
    machine.lease, other.lease = other.lease, machine.lease
    machine.unplug()
    other.unplug()
    site.changed(machine)
    site.changed(other)
    site.write_machines()


def _dhcp(site: Site, machine: Machine, _: str) -> None:
    machine.lease = site.block.address(DHCP_POOL_SUBNET, site.machines.index(machine))
    site.changed(machine)
    site.write_machines()


def _require_blank(machine: Machine, fault: str) -> None:
    if machine.installed or machine.phase is Phase.INSTALLING:
        raise LabError(f"{fault} needs a machine without Talos on its disk, and {machine.name} has it")


def _first_disk(machine: Machine) -> Disk:
    if not (disk := machine.storage.find("/dev/sda")):
        raise LabError(f"this fault acts on /dev/sda, and {machine.name} has no such disk")
    return disk


def _iso_extension(site: Site, machine: Machine, value: str) -> None:
    _require_blank(machine, "iso-extension")
    if not value:
        raise LabError("iso-extension needs the extension as its value, such as siderolabs/intel-ucode")
    names = [name if "/" in name else f"siderolabs/{name}" for name in (*machine.medium.extensions, value)]
    try:
        machine.image = machine.medium = site.factory.boot_medium(machine.medium.version, names)
    except PullError as error:
        raise LabError(f"{value} is not an official extension") from error


def _disk_image(site: Site, machine: Machine, value: str) -> None:
    _require_blank(machine, "disk-image")
    if not RELEASE.fullmatch(version := value or machine.medium.version):
        raise LabError(f"the lab has no Talos {version}")
    disk = _first_disk(machine)
    _down(site, machine, value)
    machine.storage.install(disk)
    machine.slots = Slots(site.factory.boot_medium(version, []))
    _up(site, machine, value)


def _replace_image(machine: Machine, image: Image) -> None:
    """As if it had always run this one."""
    machine.image = image
    if machine.slots and machine.slots.running:
        machine.slots.images[machine.slots.running] = image
    else:
        machine.medium = image


def _board(site: Site, machine: Machine, _: str) -> None:
    machine.overlay = "rpi_generic"
    names = [f"siderolabs/{name}" for name in machine.extensions]
    overlay = {"image": "siderolabs/sbc-raspberrypi", "name": machine.overlay}
    _replace_image(machine, site.factory.boot_medium(machine.talos_version, names, overlay=overlay))


def _own_image(site: Site, machine: Machine, _: str) -> None:
    _replace_image(machine, Image(machine.talos_version, extensions=machine.extensions))


def _secure_boot(site: Site, machine: Machine, _: str) -> None:
    machine.trusted_signer = machine.image.factory or "the operator"
    _replace_image(machine, dataclasses.replace(machine.image, signer=machine.trusted_signer))


def _etcd_gave_up(site: Site, machine: Machine, _: str) -> None:
    if not (machine.booted and machine.is_controlplane) or machine.etcd:
        raise LabError(f"etcd-gave-up needs a control plane that waits for etcd, and {machine.name} does not")
    machine.boot.etcd_gave_up = True


def _user_volume(site: Site, machine: Machine, value: str) -> None:
    _require_blank(machine, "user-volume")
    disk = _first_disk(machine)
    disk.partitions[f"u-{value or 'data'}"] = disk.free // 2


def _foreign_disk(site: Site, machine: Machine, value: str) -> None:
    _require_blank(machine, "foreign-disk")
    disk = _first_disk(machine)
    disk.clear()
    if value in FOREIGN_PARTITIONS:
        disk.signatures = dict(FOREIGN_PARTITIONS[value])
        disk.partitions = dict.fromkeys(disk.signatures, disk.free // len(disk.signatures))
        disk.has_mbr = value == "mbr"
    else:
        disk.signature = value or "bluestore"


def _file(site: Site, machine: Machine, value: str) -> None:
    if not value.startswith(("/var/", "/opt/")):
        raise LabError(f"file needs a path under /var or /opt as its value, not {value!r}")
    machine.storage.files[value] = b"data"


def _no_trim(site: Site, machine: Machine, value: str) -> None:
    for disk in machine.storage.disks:
        disk.discards, disk.seconds_to_zero = False, float(value or 0)


def _second_disk(site: Site, machine: Machine, _: str) -> None:
    storage = machine.storage
    if (first := storage.find("/dev/sda")) and not storage.find("/dev/sdc"):
        storage.disks.append(Disk("sdc", first.size, first.model, f"SC{machine.serial}", first.transport))


def _pull_disk(site: Site, machine: Machine, _: str) -> None:
    if disk := machine.storage.find("/dev/nvme0n1"):
        machine.boot.stale_volumes |= {each.label: each for each in machine.provisioned if each.disk is disk}
        machine.storage.disks.remove(disk)
    machine.faults.pop("disk-not-ready", None)


def _swap_disk(site: Site, machine: Machine, value: str) -> None:
    _pull_disk(site, machine, value)
    machine.storage.disks.insert(1, data_disk(chance.token_hex(4).upper()))


def _pull_system_disk(site: Site, machine: Machine, value: str) -> None:
    if not (disk := machine.storage.system):
        raise LabError(f"pull-system-disk needs a machine with Talos on a disk, and {machine.name} has none")
    _down(site, machine, value)
    Sequencer(site, machine).wipe(system_disk=True)
    machine.storage.pull(disk)
    _up(site, machine, value)


def _new_board(site: Site, machine: Machine, value: str) -> None:
    _down(site, machine, value)
    identity = chance.uuid4()
    machine.uuid = machine.storage.board = str(identity)
    machine.links = [usual_link("52:54:" + identity.bytes[-4:].hex(":"))]
    _up(site, machine, value)
    site.write_machines()


ACTIONS: dict[str, Callable[[Site, Machine, str], None]] = {
    "down": _down,
    "up": _up,
    "boot-menu": _boot_menu,
    "wipe": _wipe,
    "no-trim": _no_trim,
    "clear": lambda _site, machine, _value: machine.faults.clear(),
    "swap-address": _swap_address,
    "dhcp": _dhcp,
    "iso-extension": _iso_extension,
    "disk-image": _disk_image,
    "board": _board,
    "own-image": _own_image,
    "secure-boot": _secure_boot,
    "etcd-gave-up": _etcd_gave_up,
    "user-volume": _user_volume,
    "foreign-disk": _foreign_disk,
    "file": _file,
    "second-disk": _second_disk,
    "pull-system-disk": _pull_system_disk,
    "new-board": _new_board,
    "pull-disk": _pull_disk,
    "swap-disk": _swap_disk,
}
