"""The fields of a talconfig.yaml. Parts that are Talos's own types stay plain data, for talosctl to judge."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from ...._base.yaml_text import Document
from ...._inventory.variables.fields import PLAIN_NAME, FullVersion, Text
from ...._talos.schematic import Schematic


class Part(BaseModel):
    """A field that is not declared is kept aside, so that it can be named."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="allow", frozen=True, defer_build=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return without_nulls(data, depth=1)

    def declared(self) -> Document:
        """The fields that were given, less those that talhelper would drop."""
        fields = type(self).model_fields.items()
        return {
            str(field.alias): _declared(getattr(self, name)) for name, field in fields if name in self.model_fields_set
        }

    def undeclared(self, prefix: str = "") -> Iterator[str]:
        yield from (f"{prefix}{key}" for key in self.model_extra or ())
        for name, declared in type(self).model_fields.items():
            value, path = getattr(self, name), f"{prefix}{declared.alias}"
            if isinstance(value, Part):
                yield from value.undeclared(f"{path}.")
            for index, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, Part):
                    yield from item.undeclared(f"{path}[{index}].")


def _declared(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_declared, value))
    return value.declared() if isinstance(value, Part) else value


def without_nulls(data: Any, depth: int) -> Any:
    """Go reads a key with no value as if it were not there."""
    if not isinstance(data, dict) or not depth:
        return data
    return {key: without_nulls(value, depth - 1) for key, value in data.items() if value not in (None, "")}


class MachineSpec(Part):
    mode: str = "metal"
    secureboot: bool = False
    use_uki: bool = Field(default=False, alias="useUKI")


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
    rules: list[FirewallRule] = []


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
    extra_manifests: list[str] = []
    cert_sans: list[str] = Field(default=[], alias="certSANs")
    patches: list[str] = []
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
        """Whether its own value replaces the role's. An empty list does, and `false` does not."""
        value = getattr(self, name)
        return value is not None and value is not False and not (name == "machine_spec" and value == MachineSpec())


class Talconfig(Part):
    cluster_name: Text
    talos_version: FullVersion | None = None
    kubernetes_version: FullVersion | None = None
    endpoint: Text
    domain: str | None = None
    allow_scheduling_on_masters: bool = False
    allow_scheduling_on_control_planes: bool = False
    additional_machine_cert_sans: list[str] = []
    additional_api_server_cert_sans: list[str] = []
    inline_manifests: list[InlineManifest] = []
    cluster_pod_nets: list[str] = []
    cluster_svc_nets: list[str] = []
    cni_config: Document | None = None
    patches: list[str] = []
    nodes: Annotated[list[Node], Field(min_length=1)]
    image_factory: ImageFactory = Field(default_factory=ImageFactory)
    control_plane: NodeConfig = Field(default_factory=NodeConfig)
    worker: NodeConfig = Field(default_factory=NodeConfig)
