import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .fields import FilePath, Text, Variables


def _split_keys(value: Any) -> Any:
    """An SSH key holds spaces, so only commas and line ends separate keys."""
    return [key for key in re.split(r"[,\n]", value) if key.strip()] if isinstance(value, str) else value


class BackupVariables(Variables):
    """Backup and restore"""

    backup_dir: FilePath | None = None
    """Where etcd snapshots are kept. By default `out/snapshots` in the cluster folder."""
    backup_keep: Annotated[int, Field(ge=0)] = 24
    """How many of the cluster's snapshots stay after a backup. 0 keeps all."""
    backup_recipients: Annotated[tuple[Text, ...], BeforeValidator(_split_keys)] = ()
    """Public keys, of age or SSH, to encrypt snapshots to. Without any, snapshots are not encrypted."""
    backup_identity: Text | None = Field(default=None, repr=False)
    """The private key that decrypts `talos_snapshot`: the text of an age identity file, or of an SSH key."""
    snapshot: FilePath | None = None
    """The snapshot file that the restore playbook brings back."""
    verify: Literal["latest"] | FilePath | None = Field(default=None, union_mode="left_to_right")
    """A snapshot file, or `latest`, that the backup playbook checks instead of taking one."""
