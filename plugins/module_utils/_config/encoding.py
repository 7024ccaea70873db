"""A node returns its config as it was sent, and a hand-written one spells the same meaning in other ways."""

from .._clients.talosctl import ConfigRejected, Talosctl
from .._talos.machine_config import MachineConfig
from .compare import Difference, compare


def reencoded(talosctl: Talosctl, config: MachineConfig) -> MachineConfig:
    """As talosctl writes it, with `"1"` for a sysctl of `1`, and `1m0s` for `60s`."""
    return MachineConfig(talosctl.patch(config.text, []))


def compare_with_live(talosctl: Talosctl, live: MachineConfig, rendered: MachineConfig) -> list[Difference]:
    """Without differences in spelling. It starts no process for a node that is up to date."""
    differences = compare(live, rendered)
    try:
        return compare(reencoded(talosctl, live), rendered) if differences else []
    except ConfigRejected:
        # The node knows a kind that this talosctl does not.
        return differences
