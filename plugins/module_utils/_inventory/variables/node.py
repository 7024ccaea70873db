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
    """An Image Factory schematic, as a mapping or an ID. By default the one that the node booted, also from an ISO."""
    extensions: Names = ()
    """Official extensions to add to the schematic, such as `siderolabs/intel-ucode`."""
    secure_boot: bool | None = None
    """Use the Secure Boot installer. By default as the node booted."""
    platform: Annotated[Text, AnyCase] | None = None
    """The Talos platform whose installer to use, such as `nocloud`. By default as the node booted, else `metal`."""
    architecture: Annotated[Literal["amd64", "arm64"], AnyCase] | None = None
    """The machine's processor, for the boot media that `artifacts` lists. By default it lists both, and for a
    schematic with an overlay `arm64`."""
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
    """Talos patches, each text or a mapping, applied after all patch files. A single one needs no list."""
    hostname: Text | Literal[False] | None = None
    """The hostname. By default the inventory name; left to Talos when that is an IP address, or with `false`."""
    node_labels: dict[Quoted, Quoted] = Field(default_factory=dict)
    """Kubernetes labels of the node. Those that a worker may not give itself, such as
    `node-role.kubernetes.io/storage`, are set through the API."""
    node_taints: dict[Quoted, Annotated[Quoted, TAINT]] = Field(default_factory=dict)
    """Kubernetes taints of the node: for each key its effect, after a value if it has one, as in `gpu:NoSchedule`."""
    reboot_mode: Annotated[Literal["default", "powercycle"], AnyCase] = "default"
    """`powercycle` takes reboots and upgrades through the firmware, for a machine that hangs in kexec."""
    power_on_tasks: FilePath | None = None
    """A file of tasks that switch the machine on. The startup playbook runs them if it is off."""
    maintenance_address: Text | None = None
    """Where the node answers until its config gives it `ansible_host`, such as its DHCP address."""
    cert_fingerprint: Text | None = None
    """The fingerprint on a new node's console. With it, the config goes to no other machine, even one that lies. It
    changes at each boot, with the node's addresses, and every 12 hours."""
    machine_uuid: Annotated[Quoted, UUID, AnyCase] | None = None
    """The SMBIOS UUID of the host's machine. A machine in maintenance mode that has another gets no config."""
    machine_mac: Annotated[Quoted, MAC, AnyCase] | None = None
    """The MAC address of one of its network cards. A machine in maintenance mode that lacks it gets no config."""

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
    """A sandboxed Jinja2 template for `out/userdata/<host>`. Ansible leaves it alone if it uses one of the
    template's own names, or is marked `!unsafe`."""
    userdata_template_file: FilePath | None = None
    """A file that holds that template. The text wins when both are set."""
    userdata_requirements: tuple[Requirement, ...] = ()
    """Objects with `key`, `operator` and `values`, given to the template as `requirements`."""
