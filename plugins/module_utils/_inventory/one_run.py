"""Variables that give an order or consent for one run. In the inventory they would apply to every later run too."""

from collections.abc import Iterator
from typing import Any

from .._base.errors import Problem
from .settings import ClusterSettings, parse_variables, variable_names
from .variables.cluster import RunVariables

ORDERS = frozenset({"talos_nodes", "talos_paused", "talos_rotate", "talos_snapshot", "talos_verify"})
CONSENTS = frozenset(name for name in variable_names(ClusterSettings) if name.startswith("talos_confirm"))
FOR_ONE_RUN = ORDERS | CONSENTS | {"talos_allow"}
# These overrides erase no disk, and more than one run needs them.
LASTING_OVERRIDES = frozenset(
    {
        # Some clusters always need these, such as one with a single control plane.
        "downtime",
        "ownerless_pods",
        "untested",
        # These go with an edit of the inventory, and every run needs them until that edit is rolled out.
        "downgrade",
        "drop_extensions",
        "endpoint",
        "rename",
        "replace_image",
        # An unattended job needs this in every run. It switches no guard off, since each step passes them all.
        "multi_step",
    }
)


def inventory_problems(name: str, value: Any) -> Iterator[Problem]:
    """Yield the reasons why the inventory may not give this value to a variable of FOR_ONE_RUN."""
    if value in (None, "", []):
        return
    if name == "talos_allow":
        for override in parse_variables(RunVariables, {name: value}).allow:
            if override not in LASTING_OVERRIDES:
                cause = f"it has {override} in the inventory, which would switch that guard off for every run"
                yield Problem(name, cause, f"Remove it there, and add -e {name}={override} to the run that needs it.")
        return
    cause = "it is set in the inventory, where it would apply to every run"
    yield Problem(name, cause, f"Remove it there, and add -e {name}=... to the run that needs it.")
