"""The fields of a topf.yaml."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ...._inventory.variables.fields import PLAIN_NAME, Quoted, Text
from ..drafts.parts import Part


class Image(Part):
    """What a node may set itself, or take from the cluster."""

    talos_version: Quoted = ""
    schematic_id: Quoted = ""
    factory: str = ""
    platform: str = ""
    secureboot: bool = False
    data: dict[str, Any] = Field(default_factory=dict)


class Node(Image):
    host: Annotated[Text, PLAIN_NAME]
    ip: Text | None = None
    role: Literal["control-plane", "worker"]


class TopfConfig(Image):
    cluster_name: Text
    cluster_endpoint: Text
    kubernetes_version: Quoted
    patches_dir: str = "."
    secrets_path: str = "secrets.yaml"
    secrets_provider: str = ""
    nodes_provider: str = ""
    nodes: list[Node] = Field(default_factory=list)
