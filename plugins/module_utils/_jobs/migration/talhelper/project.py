"""A talhelper project: the fields of its talconfig.yaml, and the files beside it. talosctl checks Talos's own types."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, model_validator
from yaml import MappingNode

from ...._base.errors import Problem, Refusal, refuse_if_any
from ...._base.yaml_text import Document
from ...._config.patches.nodes import to_data
from ...._inventory.variables.fields import PLAIN_NAME, FullVersion, Text
from ...._talos.schematic import Schematic
from ..drafts.go_yaml import compose_all, explained, respelt, respelt_word
from ..drafts.parts import Part, without_nulls
from ..drafts.sources import Sources
from ..request import file_problems
from .substitution import Substitution, parse_dotenv, repeated_keys, with_texts

# In the order in which talhelper reads them. Of several, the last wins.
SUFFIXES = (".yaml", ".sops.yaml", ".yml", ".sops.yml")


class MachineSpec(Part):
    mode: str = "metal"
    secureboot: bool = False
    use_uki: bool = Field(default=False, alias="useUKI")

    @property
    def is_zero(self) -> bool:
        """Return whether Go would see the zero value. A default that is spelt out is not zero."""
        others = (self.model_extra or {}).keys() & {"arch", "bootMethod", "imageSuffix"}
        return not (others or any(self.declared().values()))


class ImageFactory(Part):
    registry_url: str = Field(default="factory.talos.dev", alias="registryURL")
    protocol: str = "https"
    installer_template: str | None = Field(default=None, alias="installerURLTmpl")


class FirewallRule(Part):
    name: Any = None
    port_selector: Any = None
    ingress: Any = None


class ExtensionService(Part):
    name: Any = None
    config_files: Any = None
    environment: Any = None


class Volume(Part):
    name: Any = None
    provisioning: Any = None
    encryption: Any = None


class UserVolume(Volume):
    volume_type: Any = None
    filesystem: Any = None


class Firewall(Part):
    default_action: str = "accept"
    rules: list[FirewallRule] = Field(default_factory=list)


class MachineFile(Part):
    content: str = ""
    permissions: int = 0
    path: str
    op: str = ""
    skip_envsubst: bool = False


class InlineManifest(Part):
    name: str
    contents: str = ""
    skip_envsubst: bool = False


class NodeConfig(Part):
    """What a node may set itself, or take from `controlPlane` or `worker`."""

    node_labels: dict[str, str] | None = None
    node_annotations: dict[str, str] | None = None
    node_taints: dict[str, str] | None = None
    machine_disks: list[Document] | None = None
    machine_files: list[MachineFile] | None = None
    disable_search_domain: bool = False
    kernel_modules: list[Document] | None = None
    nameservers: list[str] | None = None
    network_interfaces: list[Document] | None = None
    extra_manifests: list[str] = Field(default_factory=list)
    cert_sans: list[str] = Field(default=[], alias="certSANs")
    patches: list[str] = Field(default_factory=list)
    talos_image_url: str | None = Field(default=None, alias="talosImageURL")
    schematic: Schematic | None = None
    machine_spec: MachineSpec | None = None
    ingress_firewall: Firewall | None = None
    extension_services: list[ExtensionService] | None = None
    volumes: list[Volume] | None = None
    user_volumes: list[UserVolume] | None = None

    @model_validator(mode="before")
    @classmethod
    def _schematic_without_blanks(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("schematic"):
            return {**data, "schematic": without_nulls(data["schematic"], depth=3)}
        return data


class Node(NodeConfig):
    hostname: Annotated[Text, PLAIN_NAME]
    ip_address: str = ""
    control_plane: bool = False
    install_disk: str | None = None
    install_disk_selector: dict[str, str] | None = None
    ignore_hostname: bool = False
    override_patches: bool = False
    override_extra_manifests: bool = False
    override_cert_sans: bool = Field(default=False, alias="overrideMachineCertSANs")

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.ip_address.split(",") if address.strip()] or [self.hostname]

    def sets(self, name: str) -> bool:
        """Return whether the node's value replaces the role's. An empty list does, and `false` does not."""
        value = getattr(self, name)
        return value is not None and value is not False and not (name == "machine_spec" and value.is_zero)

    def overrides(self, name: str) -> bool:
        """Without a list of its own, it gets the role's whatever its switch says."""
        return getattr(self, f"override_{name}") and name in self.model_fields_set


class Talconfig(Part):
    cluster_name: Text
    talos_version: FullVersion | None = None
    kubernetes_version: FullVersion | None = None
    endpoint: Text
    domain: str | None = None
    allow_scheduling_on_masters: bool = False
    allow_scheduling_on_control_planes: bool = False
    additional_machine_cert_sans: list[str] = Field(default_factory=list)
    additional_api_server_cert_sans: list[str] = Field(default_factory=list)
    inline_manifests: list[InlineManifest] = Field(default_factory=list)
    cluster_pod_nets: list[str] = Field(default_factory=list)
    cluster_svc_nets: list[str] = Field(default_factory=list)
    cni_config: Document | None = None
    patches: list[str] = Field(default_factory=list)
    nodes: Annotated[list[Node], Field(min_length=1)]
    image_factory: ImageFactory = Field(default_factory=ImageFactory)
    control_plane: NodeConfig = Field(default_factory=NodeConfig)
    worker: NodeConfig = Field(default_factory=NodeConfig)


class Project:
    def __init__(self, path: Path, sources: Sources, environment: Mapping[str, str]) -> None:
        self._path, self.sources = path, sources
        self._values: dict[str, str] = {}
        self._encrypted_in: dict[str, Path | None] = {}
        for each in self._beside("talenv"):
            file = sources.read(each)
            values = parse_dotenv(file.text, str(each))
            readable = (file.ciphertext or file.text).splitlines()
            self._values |= values
            self._encrypted_in |= {
                name: each if file.ciphertext and f"{name}: {value}" not in readable else None
                for name, value in values.items()
            }
        self.substitution = Substitution(self._values, environment, self._note_use)

    def locate(self, reference: str) -> Path:
        return Path(os.path.normpath(self._path.parent / reference.strip().removeprefix("@").strip()))

    @property
    def bundle_file(self) -> Path | None:
        return next(reversed(self._beside("talsecret")), None)

    def talconfig(self) -> Talconfig:
        source, text = str(self._path), self.sources.read_plain(self._path, "talhelper")
        filled = self.substitution.in_yaml(text, source)
        roots = compose_all(filled, source if filled == text else f"{source}, with its variables filled in")
        if len(roots) != 1 or not isinstance(roots[0], MappingNode):
            raise Refusal(Problem(source, "it is not a talconfig.yaml", "That is one YAML mapping, with `nodes`."))
        refuse_if_any(Problem(f"{source}: {key}", "it is given twice", "Keep one.") for key in repeated_keys(roots[0]))
        try:
            with explained(source):
                return Talconfig.model_validate(to_data(with_texts(respelt(roots[0]))))
        except ValidationError as error:
            self.refuse_unset_variables()
            raise Refusal(*file_problems(error, source)) from None

    def refuse_unset_variables(self) -> None:
        remedy, unset = "Set it in talenv.yaml or the environment, or write $$ for a plain $.", self.substitution.unset
        refuse_if_any(Problem(source, f"${{{name}}} has no value", remedy) for name, source in unset.items())

    def _beside(self, stem: str) -> list[Path]:
        return [path for suffix in SUFFIXES if (path := self._path.parent / f"{stem}{suffix}").exists()]

    def _note_use(self, name: str) -> None:
        if path := self._encrypted_in.get(name):
            # Filled into the text, it may become a list, or a number with another spelling.
            parts = [part.strip(" []{}\"'") for part in self._values[name].split(",")]
            for form in (self._values[name], *parts, *map(respelt_word, parts)):
                self.sources.taint(form, path)
