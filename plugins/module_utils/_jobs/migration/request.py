"""What the operator asks of an adoption or an import, when there is no inventory yet."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import ValidationError

from ..._base.errors import Problem, Refusal
from ..._cluster.context import Context
from ..._cluster.project.proxy import proxy_variable
from ..._inventory.settings import explain, parse_variables, variable_names
from ..._inventory.variables.cluster import Encryption
from ..._inventory.variables.fields import Contract, FilePath, FullVersion
from ..._inventory.variables.playbooks import MigrationVariables

T = TypeVar("T")

# Written to the inventory as they were given, in place of what would be worked out.
PASSED_ON = (
    "talos_cluster_name",
    "talos_cluster_dir",
    "talos_config_contract",
    "talos_encrypt_secrets",
    "talos_image_factory",
    "talos_talosctl",
    "talos_talosctl_repo",
    "talos_helm_repo",
    "talos_cni_custom",
    *(f"talos_cilium_{name}" for name in ("values", "tunnel", "chart", "repo", "sha256")),
)


class Request(MigrationVariables):
    cluster_dir: FilePath | None = None
    config_contract: Contract | None = None
    encrypt_secrets: Encryption = False
    version: FullVersion | None = None
    kubernetes_version: FullVersion | None = None


def read_request(context: Context) -> Request:
    return parse_variables(Request, {name: context.variables.get(name) for name in variable_names(Request)})


def passed_on(context: Context) -> dict[str, Any]:
    values = {name: context.variables.get(name) for name in PASSED_ON}
    return {name: value for name, value in values.items() if value not in (None, "")} | proxy_variable(context)


def required(value: T | None, variable: str, example: str) -> T:
    if value is None:
        raise Refusal(Problem(variable, "it is required and not set", f"Add -e {variable}={example}."))
    return value


def file_problems(error: ValidationError, source: str) -> Iterator[Problem]:
    """Explain errors in another tool's file, without the advice to set something in the inventory."""
    for details in error.errors():
        problem = explain(details)
        remedy = "" if details["type"] == "missing" else problem.remedy
        yield Problem(f"{source}: {problem.subject}", problem.cause, remedy)
