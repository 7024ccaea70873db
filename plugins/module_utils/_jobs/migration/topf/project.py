"""A topf.yaml, and the installer image that it gives each node."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from ...._base import yaml_text
from ...._base.errors import Problem, Refusal
from ...._base.versions import Version
from ...._config.patches.nodes import to_data
from ...._config.paths import leaves
from ...._inventory.variables.fields import PLAIN_NAME, Quoted, Text
from ...._talos.image import METAL, PUBLIC_REGISTRY
from ...._talos.schematic import STOCK, Schematic
from ..drafts.go_yaml import compose_all, explained
from ..drafts.parts import Part, without_nulls
from ..drafts.sources import Sources
from ..request import file_problems
from .patches import has_vals_references
from .templates import Templates
from .translation import Untranslatable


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


class Project:
    def __init__(self, path: Path, sources: Sources) -> None:
        self.path, self._sources, file = path, sources, sources.read(path)
        with explained(str(path)):
            documents = [to_data(root) for root in compose_all(file.text, str(path))]
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise Refusal(Problem(str(path), "it is not a topf.yaml", "That is one YAML mapping, with `nodes`."))
        if has_vals_references(documents):
            raise Refusal(Problem(str(path), "it holds references for vals", "Import the output of `vals eval`."))
        try:
            self.config = TopfConfig.model_validate(documents[0])
        except ValidationError as error:
            raise Refusal(*file_problems(error, str(path))) from None
        self.secrets = file.secrets
        for secret in self.secrets:
            sources.taint(secret, path)

    def public(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return the data without the values that SOPS hides."""
        kept = {key: self.public(value) if isinstance(value, dict) else value for key, value in data.items()}
        return {
            key: value
            for key, value in kept.items()
            if not any(str(each) in self.secrets for _, each in leaves([value]))
        }

    def schematic(self, node: Node, templates: Templates) -> Schematic | str:
        named = node.schematic_id or self.config.schematic_id
        if not named.startswith("@"):
            return named or STOCK
        path = self.path.parent / named[1:]
        text = self._sources.read_plain(path, "topf")
        try:
            if path.suffix == ".tpl":
                text = templates.as_topf(templates.translate(text), node.host, str(path))
            with explained(str(path)):
                return Schematic.model_validate(without_nulls(yaml_text.load(text), depth=3))
        except Untranslatable as what:
            cause = f"its template holds {what}, which the import cannot translate"
            raise Refusal(Problem(str(path), cause, "Give schematicId what `topf schematic-ids` prints.")) from None
        except ValidationError as error:
            raise Refusal(*file_problems(error, str(path))) from None

    @property
    def registry(self) -> str:
        return self.config.factory or PUBLIC_REGISTRY

    def installer(self, node: Node, schematic_id: str, version: Version) -> str:
        platform = node.platform or self.config.platform or METAL
        suffix = "-secureboot" if node.secureboot or self.config.secureboot else ""
        return f"{node.factory or self.registry}/{platform}-installer{suffix}/{schematic_id}:{version}"
