import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from ..._talos.disks import DiskSelector
from ..._talos.schematic import Schematic, official_name
from .fields import AnyCase, FilePath, FullVersion, Names, Quoted, Shape, Text, Variables

DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
HOSTNAME = re.compile(rf"{DNS_LABEL}(?:\.{DNS_LABEL})*")
# talosctl takes these for a file to read.
FILE_REFERENCE = re.compile(r"@.*|[^\s{\[#]+\.(?:ya?ml|json|j2)")
TAINT = Shape(
    r"^(?:(?:[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?:)?(?:NoSchedule|PreferNoSchedule|NoExecute)$",
    "NoSchedule, PreferNoSchedule or NoExecute, after a value and a colon if it has one, as in gpu:NoSchedule",
)
UUID = Shape(r"^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$", "a UUID, as the discover playbook prints it")
MAC = Shape(r"^[0-9a-fA-F]{2}(?::[0-9a-fA-F]{2}){5}$", "a MAC address with colons, as in 00:00:5e:00:53:11")


class ImageVariables(Variables):
    """What each node boots"""

    version: FullVersion
    """The Talos version. A running node moves to it only through the upgrade playbook."""
    schematic: Text | Schematic | None = None
    """An Image Factory schematic, as a mapping or an ID. By default the schematic that the node booted, even from an
    ISO."""
    extensions: Names = ()
    """Official extensions to add to the schematic, such as `siderolabs/intel-ucode`."""
    secure_boot: bool | None = None
    """Use the Secure Boot installer. By default true if the node booted with Secure Boot."""
    platform: Annotated[Text, AnyCase] | None = None
    """The Talos platform of the installer, such as `nocloud`. By default the platform that the node booted, or else
    `metal`."""
    architecture: Annotated[Literal["amd64", "arm64"], AnyCase] | None = None
    """The machine's processor, for the boot media that `artifacts` lists. By default `artifacts` lists both, or only
    `arm64` if the schematic has an overlay."""
    installer_image: Text | None = None
    """An installer image of your own, instead of the Image Factory's. Without a tag it gets the Talos version."""

    @field_validator("schematic", mode="plain", json_schema_input_type=str | Schematic | None)
    @classmethod
    def _id_or_mapping(cls, value: Any) -> str | Schematic:
        if isinstance(value, dict):
            return Schematic.model_validate(value)
        if not re.fullmatch(r"[0-9a-f]{64}", schematic_id := str(value).strip().lower()):
            raise ValueError("it is neither a schematic ID of 64 hex digits nor a mapping")
        return schematic_id

    @field_validator("extensions")
    @classmethod
    def _with_their_vendor(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(official_name, names))


class NodeVariables(ImageVariables):
    """Each node"""

    install_disk: Text | DiskSelector
    """The system disk: a path, or a mapping with the keys of Talos's `diskSelector`."""
    patches: tuple[str | dict[str, Any] | list[Any], ...] = Field(default=(), repr=False)
    """One Talos patch or a list of patches, each as text or a mapping. They apply after all patch files."""
    hostname: Text | Literal[False] | None = None
    """The hostname. By default the inventory name. Talos chooses the hostname if this is `false`, or if the inventory
    name is an IP address."""
    node_labels: dict[Quoted, Quoted] = Field(default_factory=dict)
    """Kubernetes labels of the node. If a worker may not give itself a label, such as
    `node-role.kubernetes.io/storage`, the playbook sets it through the Kubernetes API."""
    node_taints: dict[Quoted, Annotated[Quoted, TAINT]] = Field(default_factory=dict)
    """Kubernetes taints of the node. Map each key to an effect or to `value:effect`, as in `gpu:NoSchedule`."""
    reboot_mode: Annotated[Literal["default", "powercycle"], AnyCase] = "default"
    """With `powercycle`, reboots and upgrades go through the firmware. Use it for a machine that hangs in kexec."""
    power_on_tasks: FilePath | None = None
    """A file of tasks that switch the machine on. The startup playbook runs them if it is off."""
    maintenance_address: Text | None = None
    """Where the node answers until its config gives it `ansible_host`, such as its DHCP address."""
    cert_fingerprint: Text | None = None
    """The certificate fingerprint on a new node's console. If you set it, no other machine can get the config, even by
    impersonating the node. The fingerprint changes at each boot, when the node's addresses change, and every 12
    hours."""
    machine_uuid: Annotated[Quoted, UUID, AnyCase] | None = None
    """The machine's SMBIOS UUID. A machine in maintenance mode gets no config if its UUID differs."""
    machine_mac: Annotated[Quoted, MAC, AnyCase] | None = None
    """The MAC address of one of the machine's network cards. A machine in maintenance mode gets no config if it lacks
    this address."""

    @field_validator("patches", mode="before", json_schema_input_type=str | dict[str, Any] | list[Any])
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        patches = value if isinstance(value, (list, tuple)) else [value]
        if any(isinstance(each, str) and FILE_REFERENCE.fullmatch(each.strip()) for each in patches):
            raise ValueError(
                "it takes patches, not the names of files. Move the file to group_patches/<group>/ or "
                "host_patches/<host>/, or write \"{{ lookup('file', 'tuning.yaml') }}\""
            )
        return patches

    # A union would report one error for each of its members.
    @field_validator("install_disk", mode="plain", json_schema_input_type=str | DiskSelector)
    @classmethod
    def _path_or_selector(cls, value: Any) -> str | DiskSelector:
        if isinstance(value, dict):
            return DiskSelector.model_validate(value)
        if not str(value).strip().startswith("/dev/"):
            raise ValueError(f"{value!r} is neither a path under /dev/ nor a selector mapping")
        return str(value).strip()

    @field_validator("hostname", mode="plain", json_schema_input_type=str | Literal[False] | None)
    @classmethod
    def _name_or_false(cls, value: Any) -> str | Literal[False]:
        name = str(value).strip().lower()
        if name == "false":
            return False
        if not isinstance(value, str) or not HOSTNAME.fullmatch(name):
            raise ValueError(f"{value!r} is not a hostname of letters, digits, hyphens and dots")
        return name


class Requirement(BaseModel, extra="forbid", frozen=True):
    key: Text
    operator: Text
    values: tuple[Quoted, ...] = ()


class UserdataVariables(Variables):
    """Boot-time user data"""

    userdata_template: str | None = None
    """A sandboxed Jinja2 template for `out/userdata/<host>`. Ansible does not evaluate it first if it uses one of its
    own variables, such as `machine_config`, or is marked `!unsafe`."""
    userdata_template_file: FilePath | None = None
    """A file that holds the user data template. If both are set, `talos_userdata_template` wins."""
    userdata_requirements: tuple[Requirement, ...] = ()
    """Objects with `key`, `operator` and `values`, given to the template as `requirements`."""
