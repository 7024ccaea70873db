"""The changing part of a node's config as data, for a module's `before` and `after`."""

from typing import Any

from ..._config import paths
from ..._config.changes import masked_data
from ..._config.redaction import Redactor
from .plan import Action, NodePlan


def config_states(redactor: Redactor, plan: NodePlan) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the node before and after `converge`, which returns only once the node has taken its config."""
    running, rendered = config_values(redactor, plan)
    before = {"configured": not plan.machine.is_new, "config": running, "staged": bool(plan.stale)}
    after = {"configured": True, "config": running if plan.action is Action.WAIT else rendered, "staged": False}
    return before, after


def config_values(redactor: Redactor, plan: NodePlan) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the running and the rendered value of each path at which the two differ, without secrets."""
    running, rendered = {}, {}
    for difference in plan.differences:
        path = paths.show(difference.path)
        running[path], rendered[path] = masked_data(difference, plan.rendered.patches)
    # The differences of a blank machine are those from the generated base, which it does not run.
    return {} if plan.machine.is_new else _with_masked_keys(redactor, running), _with_masked_keys(redactor, rendered)


def _with_masked_keys(redactor: Redactor, value: Any) -> Any:
    """The action base masks a result's values. A key, such as a registry's name, may come from Vault too."""
    if isinstance(value, dict):
        return {redactor.mask(key): _with_masked_keys(redactor, child) for key, child in value.items()}
    if isinstance(value, list):
        return [_with_masked_keys(redactor, item) for item in value]
    return value
