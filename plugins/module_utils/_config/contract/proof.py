"""Whether a config in another contract's layout makes a node do the same as the one that it runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._base.errors import Problem, name_some
from ..._base.versions import Minor
from ..._base.yaml_text import dig
from ..._talos.machine_config import MachineConfig
from .. import paths
from ..compare import ABSENT, Difference, compare_documents
from ..impact import concerns
from .meaning import meaning

# What no patch can keep as it was, and what follows from each.
UNAVOIDABLE = {
    "KubeAPIServerConfig.trustsHostCAs": "with its own document, the API server mounts the node's CA certificates",
    "KubeProxyConfig.readsConfigFile": (
        "with its own document, kube-proxy gets a config file instead of flags, at the next Kubernetes upgrade"
    ),
    "machine.install.grubUseUKICmdline": "an install by UnattendedInstallConfig uses the image's own kernel arguments",
    "UnattendedInstallConfig.installer": "the installer image follows the inventory, and counts only at an install",
}
# An old config may lack these, and a new one may not.
NEEDED = {
    "KubeClusterConfig.clusterName": "workers learn the cluster's name",
    "UnattendedInstallConfig.provisioning.diskSelector": "the config names the install disk",
}
MOUNTS = "machine.kubelet.extraMounts"
VOLUME_MOUNT = "KubeletConfig has no mounts, so the kubelet sees a user volume through Talos's own mount of /var/mnt"


def effective_differences(running: MachineConfig, wanted: MachineConfig) -> list[Difference]:
    return compare_documents(meaning(running), meaning(wanted))


def consequence(difference: Difference, running: MachineConfig) -> str | None:
    """For a difference that comes with the layout. None for any other, which a move must not make."""
    for table, applies in ((UNAVOIDABLE, True), (NEEDED, ABSENT in (difference.before, difference.after))):
        for path, text in table.items():
            if applies and concerns(difference, [paths.parse(path)]):
                return text
    if difference.path == paths.parse(MOUNTS) and ABSENT in (difference.before, difference.after):
        mounts = difference.after if difference.before is ABSENT else difference.before
        return VOLUME_MOUNT if all(_mounts_user_volume(mount, running) for mount in mounts) else None
    return None


def move_problems(
    differences: Sequence[Difference], running: MachineConfig, source: Minor, target: Minor
) -> Iterator[Problem]:
    """They name no value, since a setting in an unknown place may be a secret."""
    by_sources: dict[tuple[str, ...], list[str]] = {}
    for difference in differences:
        if not consequence(difference, running):
            by_sources.setdefault(difference.sources, []).append(paths.show(difference.path))
    for sources, places in by_sources.items():
        cause = f"under contract {target} it would not be what the node runs, and a move changes no setting"
        remedy = (
            f"Take the change back until after the move, or mend the patches for {target}. "
            f"If the move has not begun, you can roll it out under contract {min(source, target)} first."
        )
        yield Problem(": ".join([*sources, name_some(places)]), cause, remedy)


def _mounts_user_volume(mount: Any, config: MachineConfig) -> bool:
    folders = [f"/var/mnt/{volume['name']}" for volume in config.of_kind("UserVolumeConfig")]
    return bool(dig(mount, "source") == dig(mount, "destination") and dig(mount, "source") in folders)
