"""Config changes after which a volume's mount point no longer leads to its data."""

from collections.abc import Iterator, Sequence

from ..._base.commands import HOST, command
from ..._base.errors import Problem
from ..._base.yaml_text import dig
from ..._config import encryption_keys, paths
from ..._config.compare import ABSENT, Difference
from ..._config.impact import relocates_volume
from ..._talos.machine import Machine
from ..machines.wipe import disk_of
from ..session import Session

ID_PREFIXES = {"UserVolumeConfig": "u-", "ExistingVolumeConfig": "e-"}


def volume_change_problems(session: Session, machine: Machine, differences: Sequence[Difference]) -> Iterator[Problem]:
    yield from _key_problems(session, machine, differences)
    unreplicated = {name for storage in session.presets.storages.values() for name in storage.unreplicated_volumes}
    relocations = [each for each in differences if relocates_volume(each) or _dropped_volume(each) in unreplicated]
    if not relocations or session.cluster.allows("local_data"):
        return
    statuses = {volume.id: volume.spec for volume in session.talos.get(machine.address, "volumestatus")}
    for difference in relocations:
        name = difference.document["name"]
        status = statuses.get(f"{ID_PREFIXES[difference.document['kind']]}{name}", {})
        place = "EPHEMERAL" if status.get("type") == "directory" else disk_of(status)
        # A volume that never got a disk has no data to leave behind.
        if place:
            remedy = f"Undo the change. Or save the data, add -e talos_allow=local_data, and run {command('upgrade')}."
            subject = ": ".join([*difference.sources, str(difference.path[0])])
            yield Problem(subject, relocation_effect(difference, place), remedy)


def _key_problems(session: Session, machine: Machine, differences: Sequence[Difference]) -> Iterator[Problem]:
    """Talos boots on when it cannot enrol a key, so a key that the config has had may not open the volume."""
    for difference in differences:
        if not encryption_keys.changes_keys(difference) or not encryption_keys.drops_a_key(difference):
            continue
        status = session.talos.spec(machine.address, "volumestatus", encryption_keys.volume_id(difference))
        failures = " ".join(dig(status, "encryptionFailedSyncs", default=[]))
        kept = [key for key in difference.after if key in difference.before]
        # Talos opens STATE with the keys of the boot before. The status names only the keys' types, such as `tpm`.
        opened_with = dig(status, "configuredEncryptionKeys")
        subject = ": ".join([*difference.sources, paths.show(difference.path)])
        if kept and opened_with and not any(kind in key for key in kept for kind in opened_with):
            cause = "Talos has not opened the volume since it got the keys that stay, so it has not enrolled them"
            yield Problem(
                subject, cause, f"Keep the old key, and reboot the node with {command('reboot', HOST)}. Then remove it."
            )
        elif kept and all(f"key slot {key.get('slot', 0)} " in failures for key in kept):
            cause = "Talos could not enrol the keys that stay, so nothing would open the volume"
            remedy = "Keep the old key. See the cause with `talosctl get volumestatus -o yaml`, fix it, and reboot."
            yield Problem(subject, cause, remedy)


def _dropped_volume(difference: Difference) -> str | None:
    """Return the name of the user volume whose whole document leaves the config."""
    is_dropped = len(difference.path) == 1 and difference.after is ABSENT
    if is_dropped and difference.document.get("kind") == "UserVolumeConfig":
        return str(difference.document["name"])
    return None


def relocation_effect(difference: Difference, place: str = "its present disk") -> str:
    mount_point = f"/var/mnt/{difference.document['name']}"
    if _dropped_volume(difference):
        return f"from the next boot nothing is mounted at {mount_point}, and its data stays behind on {place}"
    if difference.path[1] == "volumeType":
        return f"from the next boot {mount_point} is a volume of the new type, and its data stays behind on {place}"
    return (
        f"Talos finds this volume only by its selector, so the next boot mounts whatever the new selector matches at "
        f"{mount_point}. Unless that is {place}, its data stays behind there"
    )
