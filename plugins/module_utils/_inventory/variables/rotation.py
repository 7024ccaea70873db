from typing import Annotated, Literal

from .fields import AnyCase, CommaSeparated, Variables

Rotated = Literal[
    "all",
    "talos_ca",
    "kubernetes_ca",
    "aggregator_ca",
    "service_account",
    "secretbox",
    "etcd_ca",
    "tokens",
    "discovery",
]


class RotationVariables(Variables):
    """Rotation"""

    rotate: Annotated[tuple[Annotated[Rotated, AnyCase], ...], CommaSeparated] = ()
    """The secrets that the rotate playbook replaces."""
