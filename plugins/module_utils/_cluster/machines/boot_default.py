"""Which image a node's next boot starts.

A node can run its old image because Talos has fallen back, which changes the default, or because someone picked it in
the boot menu, which does not. The installer keeps only the default image, and a rollback toggles the default.
"""

import re
from enum import Enum

from ..._base.commands import HOST, command
from ..._base.errors import Problem
from ..._clients.talos_api import RpcError, TalosApi
from ..._talos.machine import Machine
from ..record.format import Slots

SD_BOOT_VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
# Talos numbers a second image of one version, as in Talos-v1.12.6~1.efi.
ENTRY = re.compile(r"talos-(?P<version>v[^~+]+)(\+[^~]+)?(~\d+)?\.efi")
# Talos logs this in the first boot after an install that becomes ready, unless it has fallen back before.
NOT_FALLEN_BACK = "removing fallback entry"


class BootDefault(Enum):
    RUNNING = "its next boot starts the image that it runs"
    OTHER = "its next boot starts another image than the one that it runs"
    UNKNOWN = "its next boot may start the image of its failed upgrade"

    @property
    def problem(self) -> Problem:
        cause = f"{self.value}, and an upgrade would erase the running one"
        return Problem(
            "its boot loader", cause, f"Run {command('rollback', HOST)}, which makes the running image the default."
        )


def default_entry(talos: TalosApi, machine: Machine) -> str:
    """Return the name of sd-boot's default image. It is empty under GRUB, and if it is left from an earlier install."""
    default = _entry(talos, machine, "LoaderEntryDefault")
    return default[0] if default and default["version"] == str(machine.version) else ""


def read_boot_default(talos: TalosApi, machine: Machine) -> BootDefault:
    """If the record suspects nothing of the node, only an sd-boot default of another version counts."""
    default = _entry(talos, machine, "LoaderEntryDefault")
    if default and default["version"] != str(machine.version) and _entry(talos, machine, "LoaderEntrySelected"):
        return BootDefault.OTHER
    return BootDefault.RUNNING


def default_after_upgrade(talos: TalosApi, machine: Machine, slots: Slots | None, *, is_armed: bool) -> BootDefault:
    """Only a node that has booted since its last upgrade, and runs the image from before it, is asked."""
    if not (slots and slots.before and slots.before.runs_on(machine)) or slots.after.runs_on(machine):
        return BootDefault.RUNNING
    # Within the boot of the install itself, the record's armed image says all there is to know.
    if (is_armed and not slots.boot) or slots.boot == talos.boot_id(machine.address):
        return BootDefault.RUNNING
    if found := _sd_boot_default(talos, machine, slots):
        return found
    if is_armed:
        return BootDefault.UNKNOWN
    if slots.default == "after":
        return BootDefault.OTHER
    # An entry without a boot can say that it was rolled back although the default was never switched.
    if slots.default == "before" or (slots.rolled_back and slots.boot):
        return BootDefault.RUNNING
    log = talos.call(machine.address, "logs", "controller-runtime").stdout
    return BootDefault.OTHER if NOT_FALLEN_BACK in log else BootDefault.UNKNOWN


def _sd_boot_default(talos: TalosApi, machine: Machine, slots: Slots) -> BootDefault | None:
    # The default is stored in the firmware, and may be left from an earlier install. Only sd-boot sets the other.
    selected, default = (_entry(talos, machine, name) for name in ("LoaderEntrySelected", "LoaderEntryDefault"))
    if not (selected and default):
        return None
    if default["version"] != str(machine.version):
        return BootDefault.OTHER
    if slots.before_entry:
        return BootDefault.RUNNING if default[0] == slots.before_entry else BootDefault.OTHER
    if slots.after.version != default["version"] or selected[0] == default[0]:
        return BootDefault.RUNNING
    # Both images have one version, and a kexec leaves the selected entry as it was.
    return None


def _entry(talos: TalosApi, machine: Machine, variable: str) -> re.Match[str] | None:
    try:
        content = talos.call(machine.address, "read", SD_BOOT_VARIABLE.format(variable)).stdout
    except RpcError as error:
        if "no such file or directory" in str(error):
            return None
        raise
    # Four bytes of attributes, then UTF-16. sd-boot may change the letter case.
    return ENTRY.search(content.replace("\0", "").lower())
