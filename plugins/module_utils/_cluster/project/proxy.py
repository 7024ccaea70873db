"""The proxy in an inventory that the collection writes."""

from ..._base.errors import Problem
from ..context import Context


def proxy_variable(context: Context) -> dict[str, str]:
    """Return the run's `talos_proxy` without its user and password, so that the next command reaches the nodes too."""
    if not context.host_proxy:
        return {}
    if context.host_proxy.has_credentials:
        cause = "the new inventory has it without its user and password"
        context.controller.warn(str(Problem("talos_proxy", cause, "Add them there, from Ansible Vault.")))
    return {"talos_proxy": str(context.host_proxy)}
