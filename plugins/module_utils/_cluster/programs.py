"""The programs of a job that has no cluster yet, such as discovery or an import."""

from .._clients.program_store import ProgramStore
from .._clients.talosctl_choice import Talosctls
from .._clients.web import Web
from .._inventory.settings import parse_variables, variable_names
from .._inventory.variables.cluster import ProgramVariables
from .context import Context


def talosctls_of(context: Context) -> Talosctls:
    """Return the clients that the variables of the task's host allow."""
    given = {name: context.variables.get(name) for name in variable_names(ProgramVariables)}
    store = ProgramStore(Web(context.transport, context.controller.environment), context.controller)
    return Talosctls(parse_variables(ProgramVariables, given), context.controller, store)
