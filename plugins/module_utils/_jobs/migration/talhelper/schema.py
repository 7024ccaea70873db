"""The fields of a talconfig.yaml. Parts that are Talos's own types stay plain data, for talosctl to judge."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from ...._base.yaml_text import Document
from ...._inventory.variables.fields import PLAIN_NAME, FullVersion, Text
from ...._talos.schematic import Schematic
from ..drafts.parts import Part, without_nulls


class MachineSpec(Part):
    mode: str = "metal"
    secureboot: bool = False
    use_uki: bool = Field(default=False, alias="useUKI")

    @property
    def is_zero(self) -> bool:
        """To Go, for which a default that is spelt out is a value like any other."""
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
        """Whether its own value replaces the role's. An empty list does, and `false` does not."""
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
