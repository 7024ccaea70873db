from .fields import FilePath, Names, Text, Variables


class MigrationVariables(Variables):
    """Discovering, adopting and importing"""

    addresses: Names = ()
    """The IP addresses and subnets in which to discover machines: 4,096 addresses at most."""
    draft_file: FilePath | None = None
    """Where to write the inventory of the discovered machines. By default `discovered.yml` in the working directory."""
    adopt_talosconfig: FilePath | None = None
    """An admin talosconfig of the cluster to adopt."""
    adopt_endpoint: Text | None = None
    """The address of one of its control planes."""
    import_file: FilePath | None = None
    """The `talconfig.yaml` or `topf.yaml` to convert."""
