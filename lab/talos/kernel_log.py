"""What `talosctl dmesg` shows: the kernel's messages, and Talos's own."""

from __future__ import annotations

from lab.talos.installer import not_in_mirror
from lab.talos.logs import controller_entries
from lab.talos.machine import Machine, Phase
from lab.talos.services import service_events, service_states

# A healthy machine prints these too, however alarming they sound.
KERNEL_START = (
    ("notice", "Linux version 6.18.18-talos (root@buildkitsandbox) #1 SMP"),
    ("warning", "ACPI BIOS Error (bug): Could not resolve symbol [\\_SB.PCI0.SAT0.PRT1._GTF.DSSP], AE_NOT_FOUND"),
    ("info", "ata2: SATA link down (SStatus 0 SControl 300)"),
    ("warning", "platform regulatory.0: Direct firmware load for regulatory.db failed with error -2"),
)
WAITS_TO_JOIN = (
    "etcd is waiting to join the cluster, if this node is the first node in the cluster, "
    "please run `talosctl bootstrap` against one of the following IPs:"
)

# The moment, the facility, the priority and the message.
Message = tuple[float, str, str, str]


def kernel_log(machine: Machine) -> list[str]:
    messages = [*_of_kernel(machine), *((at, "user", "warning", f"[talos] {text}") for at, text in _of_talos(machine))]
    return [
        f"{facility}: {priority:>7}: [{machine.time_at(moment):%Y-%m-%dT%H:%M:%S.%f}Z]: {text}"
        for moment, facility, priority, text in sorted(messages, key=lambda message: message[0])
    ]


def _of_kernel(machine: Machine) -> list[Message]:
    boot = machine.boot
    messages = [(boot.began, "kern", priority, text) for priority, text in KERNEL_START]
    for volume in machine.provisioned if boot.mounted else []:
        if volume.disk and volume.target:
            messages.append((boot.began, "kern", "info", f"XFS ({volume.location[5:]}): Ending clean mount"))
    for volume in boot.stale_volumes.values():
        moment = max(boot.began, *(machine.fault_began.get(fault, 0) for fault in ("pull-disk", "swap-disk")))
        device = volume.location.removeprefix("/dev/")
        messages += [
            (moment, "kern", "err", f"I/O error, dev {device}, sector 2048 op 0x1:(WRITE) flags 0x29800 phys_seg 1"),
            (moment, "kern", "alert", f"XFS ({device}): log I/O error -5"),
            (moment, "kern", "alert", f"XFS ({device}): Filesystem has been shut down due to log error (0x2)."),
        ]
    return messages


def _of_talos(machine: Machine) -> list[tuple[float, str]]:
    boot, states = machine.boot, service_states(machine)
    said = [(boot.began, "[initramfs] booting Talos " + machine.talos_version), *boot.messages]
    said += [(each.moment, each.text) for each in controller_entries(machine) if each.level != "DEBUG"]
    for name in states:
        said += [(at, f"service[{name}]({state}): {text}") for at, state, text in service_events(machine, name)]
    if boot.lacks_images and machine.config:
        said.append((boot.kubelet_started, f"retrying error: {not_in_mirror(machine.config.images['kubelet'])}"))
    elif "etcd" in states and states["etcd"].state in ("Preparing", "Failed"):
        said += [(boot.began, WAITS_TO_JOIN), (boot.began, f"[{' '.join(machine.addresses)}]")]
    if machine.phase is Phase.INSTALLING and boot.install_error:
        said.append((boot.began, f"retrying error: {boot.install_error}"))
    return said
