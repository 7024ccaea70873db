"""Whether the new etcd would take writes. It raises NOSPACE as soon as its file reaches the quota."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._talos.etcd_space import NO_QUOTA, QUOTA_FLAG, configured_quota
from ..._talos.machine_config import MachineConfig

# A compacted copy has no free pages, so it grows with the first writes of the restore itself.
ROOM_TO_GROW = 0.1
# Talos 1.14 has no `--mode reboot`, and etcd reads its flags only as it starts.
REMEDY = (
    f"Raise {QUOTA_FLAG} in cluster.etcd.extraArgs with a patch. Give that patch to each configured control plane "
    "with `talosctl patch machineconfig`, and then run `talosctl reboot --wait=false` for it."
)


def quota_problems(config: MachineConfig | None, size: int, *, is_compacted: bool) -> Iterator[Problem]:
    if (quota := configured_quota(config)) == NO_QUOTA:
        return
    if size >= quota:
        cause = f"its {size} bytes exceed etcd's quota of {quota}, so the new etcd would take no writes"
        yield Problem("talos_snapshot", cause, REMEDY)
    elif is_compacted and size > quota * (1 - ROOM_TO_GROW):
        cause = (
            f"even compacted, its {size} bytes leave less than {ROOM_TO_GROW:.0%} of etcd's quota of {quota}, "
            "so the new etcd would soon be full again"
        )
        yield Problem("talos_snapshot", cause, REMEDY)
