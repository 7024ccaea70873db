"""All variables, by whether a cluster shares them, and their translation from what the user wrote."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from .errors import Problem, Refusal
from .variables.backup import BackupVariables
from .variables.cluster import ClusterVariables, RunVariables
from .variables.cni import CniVariables, GitopsVariables
from .variables.fields import PREFIX, Variables
from .variables.identity import IdentityVariables, LinkerdVariables
from .variables.migration import MigrationVariables
from .variables.node import NodeVariables, UserdataVariables
from .variables.storage import EvacuationVariables, StorageVariables
from .variables.upgrade import UpgradeVariables

V = TypeVar("V", bound=Variables)


class ClusterSettings(
    ClusterVariables,
    RunVariables,
    CniVariables,
    GitopsVariables,
    EvacuationVariables,
    UpgradeVariables,
    BackupVariables,
    IdentityVariables,
    LinkerdVariables,
    MigrationVariables,
    defer_build=False,
):
    """What all hosts of a cluster share."""


class NodeSettings(NodeVariables, StorageVariables, UserdataVariables, defer_build=False):
    """What may differ from host to host."""


@cache
def variable_names(model: type[Variables]) -> frozenset[str]:
    return frozenset(PREFIX + name for name in model.model_fields)


def parse_variables(model: type[V], values: Mapping[str, Any]) -> V:
    """Null and blank mean unset: that is what an empty survey field or a bare `name:` gives."""
    given = {name: value for name, value in values.items() if value is not None and value != ""}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise Refusal(*map(explain, error.errors())) from None


def explain(error: ErrorDetails) -> Problem:
    # pydantic also lists the union members that it tried, such as `str` or `dict[str,any]`.
    parts = [str(part) for part in error["loc"] if part != "str" and "[" not in str(part)]
    subject = ".".join(parts) or "the value"
    match error["type"]:
        case "missing":
            return Problem(subject, "it is required and not set", "Set it in the inventory.")
        case "extra_forbidden":
            return Problem(subject, "there is no such key", "Check its spelling.")
        case "literal_error":
            return Problem(subject, f"{error['input']!r} is not a choice", f"Use {error['ctx']['expected']}.")
    message = error["msg"].removeprefix("Value error, ")
    return Problem(subject, message[0].lower() + message[1:] if message.startswith(("Input", "String")) else message)
