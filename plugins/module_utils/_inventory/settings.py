"""All variables, by whether a cluster shares them, and their translation from what the user wrote."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import ValidationError, create_model
from pydantic_core import ErrorDetails

from .._base.errors import Problem, Refusal
from .variables.cluster import ClusterVariables, ProgramVariables, RunVariables
from .variables.cni import CniVariables, GitopsVariables
from .variables.fields import PREFIX, AnyCase, Variables
from .variables.fleet import FleetVariables
from .variables.guards import GuardVariables
from .variables.identity import IdentityVariables, LinkerdVariables
from .variables.metrics import MetricsVariables
from .variables.node import NodeVariables, UserdataVariables
from .variables.playbooks import (
    BackupVariables,
    MigrationVariables,
    ReviewVariables,
    RotationVariables,
    UpgradeVariables,
)
from .variables.run_hooks import RunHookVariables
from .variables.storage import EvacuationVariables, StorageVariables
from .variables.windows import WindowVariables

V = TypeVar("V", bound=Variables)

# By the first word of pydantic's type of error, such as `int_parsing`.
EXPECTED = {
    "string": 'text, in quotes if YAML would read it as something else, as in "1.10"',
    "int": "a whole number without a unit, such as 60",
    "bool": "true or false",
    "tuple": "a list, as in [a, b]",
    "list": "a list, as in [a, b]",
    "dict": "a mapping, as in {key: value}",
    "model": "a mapping, as in {key: value}",
    "path": "a path, such as clusters/prod",
}


class ClusterSettings(
    ClusterVariables,
    ProgramVariables,
    RunVariables,
    FleetVariables,
    CniVariables,
    GitopsVariables,
    EvacuationVariables,
    GuardVariables,
    UpgradeVariables,
    WindowVariables,
    RunHookVariables,
    MetricsVariables,
    BackupVariables,
    IdentityVariables,
    RotationVariables,
    ReviewVariables,
    LinkerdVariables,
    MigrationVariables,
):
    """What all hosts of a cluster share."""


class NodeSettings(NodeVariables, StorageVariables, UserdataVariables):
    """What may differ from host to host."""


@dataclass(frozen=True)
class Schema:
    """Every variable that an inventory may set, including those of the presets."""

    cluster: type[ClusterSettings]
    node: type[NodeSettings]
    storage_presets_with_disk: Collection[str]

    @cached_property
    def names(self) -> frozenset[str]:
        return variable_names(self.cluster) | variable_names(self.node)


def build_schema(
    cluster_groups: Sequence[type[Variables]], node_groups: Sequence[type[Variables]], needs_disk: Mapping[str, bool]
) -> Schema:
    """Add the presets' groups to the settings. `needs_disk` has an entry for each storage preset."""
    choices: Any = Literal[tuple(sorted(needs_disk))]
    storage_preset: Any = (Annotated[choices, AnyCase] | None, None)
    cluster = _combine(ClusterSettings, cluster_groups)
    node = _combine(NodeSettings, node_groups, storage_preset=storage_preset)
    return Schema(cluster, node, {name for name, needs in needs_disk.items() if needs})


def _combine(base: type[V], groups: Sequence[type[Variables]], **fields: Any) -> type[V]:
    bases: tuple[type[Variables], ...] = (base, *groups)
    model = cast(type[V], create_model(f"All{base.__name__}", __base__=bases, **fields))
    # Build the validator now, before Ansible forks, so that each task does not build it again.
    model.model_rebuild()
    return model


@cache
def variable_names(model: type[Variables]) -> frozenset[str]:
    return frozenset(PREFIX + name for name in model.model_fields)


def parse_variables(model: type[V], values: Mapping[str, Any]) -> V:
    """Null and blank mean unset: that is what an empty survey field or a bare `name:` gives."""
    given = {name: value for name, value in values.items() if value is not None and value != ""}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise Refusal(*_explain_all(error.errors())) from None


def _explain_all(errors: Sequence[ErrorDetails]) -> Iterator[Problem]:
    """A union reports an error for each of its members, and any one of them would do."""
    choices: dict[str, dict[str, None]] = {}
    for error in errors:
        problem = explain(error)
        if expected := _expected(error):
            choices.setdefault(problem.subject, {})[expected] = None
        else:
            yield problem
    yield from (Problem(subject, f"it must be {'; or '.join(kinds)}") for subject, kinds in choices.items())


def _expected(error: ErrorDetails) -> str | None:
    kind, _, fault = error["type"].partition("_")
    return EXPECTED.get(kind) if fault in ("type", "parsing", "from_float") else None


def explain(error: ErrorDetails) -> Problem:
    # pydantic also lists the union members that it tried, such as `str` or `dict[str,any]`.
    parts = [str(part) for part in error["loc"] if part != "str" and "[" not in str(part)]
    subject = ".".join(parts) or "the value"
    if expected := _expected(error):
        return Problem(subject, f"it must be {expected}")
    match error["type"]:
        case "greater_than":
            return Problem(subject, f"it must be {error['ctx']['gt'] + 1} or more")
        case "greater_than_equal":
            return Problem(subject, f"it must be {error['ctx']['ge']} or more")
        case "too_short":
            return Problem(subject, f"it needs at least {error['ctx']['min_length']} item")
        case "string_too_short":
            return Problem(subject, "it must not be empty")
        case "missing":
            return Problem(subject, "it is required and not set", "Set it in the inventory.")
        case "extra_forbidden":
            return Problem(subject, "there is no such key", "Check its spelling.")
        case "literal_error":
            return Problem(subject, f"{error['input']!r} is not a choice", f"Use {error['ctx']['expected']}.")
    message = error["msg"].removeprefix("Value error, ")
    return Problem(subject, message[0].lower() + message[1:] if message.startswith(("Input", "String")) else message)
