"""Finding orders and consent that come from the inventory, and not from extra variables, a play or a task."""

from collections.abc import Mapping
from typing import Any

from ansible.vars.manager import VariableManager

from ..module_utils._base.errors import Problem, collecting, refuse_if_any
from ..module_utils._inventory.one_run import FOR_ONE_RUN, inventory_problems


def refuse_stored_orders(run: Any, hosts: Mapping[str, Any]) -> None:
    """`run` is the run's variable manager, and `hosts` has the HostVariables of each host."""
    candidates = sorted(FOR_ONE_RUN - run.extra_vars.keys())
    in_use = {host: [name for name in candidates if name in variables] for host, variables in hosts.items()}
    if not any(in_use.values()):
        return
    # A new manager knows the inventory with its group_vars and host_vars, and nothing that a task has set.
    inventory_only = VariableManager(run._loader, run._inventory)
    problems: list[Problem] = []
    for host, names in in_use.items():
        stored = inventory_only.get_vars(host=run._inventory.get_host(host), include_hostvars=False)
        effective = hosts[host].templar.available_variables
        for name in names:
            if name in stored and stored[name] == effective[name]:
                with collecting(problems, host):
                    refuse_if_any(inventory_problems(name, hosts[host][name]))
    refuse_if_any(problems)
