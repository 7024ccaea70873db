from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from ..._base.expressions import compiled
from .fields import Names, Seconds, Shape, Text, Variables

API_VERSION = Shape(r"^([a-z0-9.-]+/)?v[0-9][a-z0-9]*$", "a group and version, as in ceph.rook.io/v1")
NAMESPACE = Shape(r"^[a-z0-9-]+$", "the name of a namespace, as in rook-ceph")


def _expression(text: str) -> str:
    compiled(text)
    return text


class Gate(BaseModel):
    """A condition of your own on Kubernetes objects."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: Text
    api_version: Annotated[Text, API_VERSION]
    kind: Text
    namespace: Annotated[Text, NAMESPACE] | None = None
    selector: Text | None = None
    that: Annotated[Text, AfterValidator(_expression)]
    may_be_empty: bool = False
    timeout: Seconds | None = None


class GuardVariables(Variables):
    """What a node's turn waits for"""

    gates: Annotated[
        tuple[Gate, ...], BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)
    ] = ()
    """Conditions that must hold before each node is drained. Each has `name`, `api_version`, `kind` and `that`, and
    may have `namespace`, `selector`, `may_be_empty` and `timeout`."""
    ceph_ignore: Annotated[Names, AfterValidator(lambda codes: tuple(map(str.upper, codes)))] = ()
    """Ceph's health codes that hold no node back, such as `RECENT_CRASH`."""
