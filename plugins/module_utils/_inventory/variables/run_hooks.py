"""The hooks around a whole playbook, and the names of what hooks are given."""

from .fields import FilePath, Variables

# The playbooks set these for a hook. They are no settings, and no misspelt ones either.
GIVEN_TO_HOOKS = frozenset(
    {"talos_run", "talos_result", "talos_snapshot_file", "talos_snapshot_checksum", "talos_mac_addresses"}
)


class RunHookVariables(Variables):
    """Hooks around a playbook"""

    start_tasks: FilePath | None = None
    """A file of tasks to run before a playbook changes a cluster. They see `talos_run`."""
    finish_tasks: FilePath | None = None
    """A file of tasks to run when a playbook that changes a cluster ends, even after a failure or a refusal. They see
    `talos_result`."""
