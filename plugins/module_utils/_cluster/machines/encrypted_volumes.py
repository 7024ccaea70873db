"""Encryption settings with which a new system could not open its volumes."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem, name_some
from ..._base.yaml_text import Document, dig
from ..._talos.disks import Disk
from ..._talos.image import factory_image
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig
from .losses import VOLUME_PREFIXES

LUKS = "luks"


def tpm_problems(machine: Machine, config: MachineConfig) -> Iterator[Problem]:
    """Talos seals a TPM key to a signing key that only its Secure Boot images have."""
    if machine.booted.secure_boot:
        return
    installer = factory_image(config.installer)
    gets_new_image = machine.is_new and not machine.kept_disk
    can_seal = (installer is None or installer.secure_boot) if gets_new_image else machine.booted.has_pcr_signing_key

    def fails(key: Document) -> bool:
        return "tpm" in key and (not can_seal or bool(dig(key, "tpm", "checkSecurebootStatusOnEnroll")))

    sections = _encryption_sections(config)
    if names := [name for name, each in sections.items() if each.get("keys") and all(map(fails, each["keys"]))]:
        cause = "Talos could not make its tpm key, since the machine did not boot with Secure Boot"
        remedy = "Set up Secure Boot first, or use another kind of key. To try anyway, add -e talos_allow=untested."
        yield Problem(f"the encryption of {name_some(names)}", cause, remedy)


def _encryption_sections(config: MachineConfig) -> dict[str, Document]:
    sections = dig(config.main, "machine", "systemDiskEncryption", default={})
    documents = (each for each in config.documents.values() if str(each.get("kind")).endswith("VolumeConfig"))
    return {
        **{name.upper(): section for name, section in sections.items() if section},
        **{each["name"]: each["encryption"] for each in documents if each.get("encryption")},
    }


def leftover_partition_problems(config: MachineConfig, kept_disks: Sequence[Disk], address: str) -> Iterator[Problem]:
    """Talos finds a volume's partition by its label, and neither encrypts nor decrypts what is on it."""
    volumes = {
        f"{prefix}{each['name']}": each for kind, prefix in VOLUME_PREFIXES.items() for each in config.of_kind(kind)
    }
    partitions = ((disk, each) for disk in kept_disks for each in disk.partitions if each.label in volumes)
    for disk, partition in partitions:
        document = volumes[partition.label]
        if document.get("encryption") and partition.content not in ("", LUKS):
            cause = "it is not encrypted and the config encrypts it, so Talos could not open it"
        # The user of a raw volume may have encrypted it, as Ceph can.
        elif not document.get("encryption") and partition.content == LUKS and document["kind"] == "UserVolumeConfig":
            cause = "it is encrypted and the config has no key for it, so Talos could not mount it"
        else:
            continue
        options = f"--insecure --nodes {address}"
        remedy = (
            "To keep its data, give the volume the encryption that it had. Otherwise find its partition with "
            f"`talosctl get discoveredvolumes {options}`, "
            f"and erase only that with `talosctl wipe disk PARTITION --drop-partition {options}`."
        )
        yield Problem(f"the volume {partition.label} on {disk.dev_path}", cause, remedy)
