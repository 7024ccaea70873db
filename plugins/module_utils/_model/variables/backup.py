from .fields import FilePath, Variables


class BackupVariables(Variables):
    """Backup and restore"""

    backup_dir: FilePath | None = None
    """Where etcd snapshots are kept. By default `out/snapshots` in the cluster folder."""
