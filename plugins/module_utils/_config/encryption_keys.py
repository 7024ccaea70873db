"""Changes to the keys of an encrypted volume. Talos makes them when it next opens the volume, with a key that stays."""

from . import paths
from .compare import Difference

KEY_LISTS = paths.parse_all("""
    machine.systemDiskEncryption.state.keys machine.systemDiskEncryption.ephemeral.keys VolumeConfig.encryption.keys
    UserVolumeConfig.encryption.keys RawVolumeConfig.encryption.keys SwapVolumeConfig.encryption.keys
""")


def changes_keys(difference: Difference) -> bool:
    """Return whether the volume is encrypted before and after, and its keys differ."""
    is_key_list = any(paths.starts_with(difference.path, each) for each in KEY_LISTS)
    return is_key_list and all(side and isinstance(side, list) for side in (difference.before, difference.after))


def keeps_a_key(difference: Difference) -> bool:
    """A key opens the volume only in the slot that it has."""
    return any(key in difference.before for key in difference.after)


def drops_a_key(difference: Difference) -> bool:
    return any(key not in difference.after for key in difference.before)


def volume_id(difference: Difference) -> str:
    """Return the ID of the volume's VolumeStatus."""
    document = difference.document
    if "kind" not in document:
        return str(difference.path[-2]).upper()
    prefixes = {"UserVolumeConfig": "u-", "RawVolumeConfig": "r-", "SwapVolumeConfig": "s-"}
    return f"{prefixes.get(document['kind'], '')}{document['name']}"
