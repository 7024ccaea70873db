"""Whether a config in another contract's layout makes a node do the same as the one that it runs."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from ..._base.errors import Problem
from ..._base.versions import Minor
from ..._base.yaml_text import dig
from ..._talos.machine_config import MachineConfig
from .. import paths
from ..changes import masked_values
from ..compare import ABSENT, Difference, compare_documents
from ..impact import concerns
from ..patches.origins import with_sources
from ..patches.patch import Patch
from .meaning import in_both_layouts, meaning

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
    """Explain a difference that comes with the new layout. Return None for any other, which a move must not make."""
    for table, applies in ((UNAVOIDABLE, True), (NEEDED, ABSENT in (difference.before, difference.after))):
        for path, text in table.items():
            if applies and concerns(difference, [paths.parse(path)]):
                return text
    if difference.path == paths.parse(MOUNTS) and ABSENT in (difference.before, difference.after):
        mounts = difference.after if difference.before is ABSENT else difference.before
        return VOLUME_MOUNT if all(_mounts_user_volume(mount, running) for mount in mounts) else None
    return None


def move_problems(
    differences: Sequence[Difference], running: MachineConfig, patches: Sequence[Patch], source: Minor, target: Minor
) -> Iterator[Problem]:
    """Yield a problem for each setting that the move would change, with both values masked as they are in a plan."""
    patches = in_both_layouts(patches)
    remedy = (
        f"Take the change back until after the move, or fix the patches for {target}. "
        f"If the move has not begun, you can roll it out under contract {min(source, target)} first."
    )
    for difference in with_sources(differences, patches):
        if consequence(difference, running):
            continue
        before, after = map(_in_a_sentence, masked_values(difference, patches))
        cause = f"the node runs {before} and would get {after} under contract {target}, but a move changes no setting"
        yield Problem(": ".join([*difference.sources, paths.show(difference.path)]), cause, remedy)


def _in_a_sentence(value: str | None) -> str:
    if value is None:
        return "no value"
    if "\n" in value:
        return f"this:\n{textwrap.indent(value, '    ')}\n "
    return f"`{value}`"


def _mounts_user_volume(mount: Any, config: MachineConfig) -> bool:
    folders = [f"/var/mnt/{volume['name']}" for volume in config.of_kind("UserVolumeConfig")]
    return bool(dig(mount, "source") == dig(mount, "destination") and dig(mount, "source") in folders)
