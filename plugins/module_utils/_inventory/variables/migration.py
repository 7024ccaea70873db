from .fields import FilePath, Text, Variables


class MigrationVariables(Variables):
    """Adopting and importing"""

    adopt_talosconfig: FilePath | None = None
    """An admin talosconfig of the cluster to adopt."""
    adopt_endpoint: Text | None = None
    """The address of one of its control planes."""
    import_file: FilePath | None = None
    """The `talconfig.yaml` or `topf.yaml` to convert."""
