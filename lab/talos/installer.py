"""Pulling an installer image, and what it does to a machine that has Talos already."""

from __future__ import annotations

import asyncio
import dataclasses

from lab.factory import Image, PullError, minor
from lab.site import Site
from lab.talos import validation
from lab.talos.config import Config
from lab.talos.machine import Machine

PULL_SECONDS = 0.2
SLOT_ERASED = "running slot erased"
UNBOOTABLE = "unbootable"


def not_in_mirror(reference: str) -> str:
    return f'failed to pull image "{reference}": failed to resolve reference: mirror.lab: not found'


async def pull(site: Site, machine: Machine, reference: str) -> None:
    """Only installers can be missing from their registry; the lab takes every other image to exist."""
    if "no-mirror" in machine.faults:
        error = not_in_mirror(reference)
        machine.log(f"retrying error: {error}")
        raise PullError(error)
    if "installer" in reference:
        site.factory.pull(reference)
    await asyncio.sleep(machine.seconds_of("slow-pull", PULL_SECONDS))


def with_arguments(image: Image, config: Config) -> Image:
    return dataclasses.replace(image, kernel_arguments=tuple(config.get("machine.install.extraKernelArgs", [])))


async def upgrade(site: Site, machine: Machine, image: Image) -> str | None:
    """Why it failed, if it did. It is given the active config, and never a staged one."""
    assert machine.config
    assert machine.slots
    if not -1 <= minor(image.version) - machine.minor <= 2:
        return f"host version {machine.talos_version} is not supported for an upgrade to {image.version}"
    if machine.faults.pop("failing-installer", None) is not None:
        return "failed to mount the boot partition: input/output error"
    try:
        await asyncio.to_thread(validation.load, machine.config.text.encode(), minor(image.version), installed=False)
    except validation.Invalid as error:
        return f"machine configuration is invalid: {error}"
    if erased := machine.slots.install(image, is_broken=machine.faults.pop("broken-image", None) is not None):
        site.journal.harm(SLOT_ERASED, machine.name, f"{image} was written over {erased}, which it runs")
    return None


def what_hardware_misses(machine: Machine, image: Image) -> str | None:
    if machine.overlay not in ("", image.overlay):
        return f"the overlay {machine.overlay}"
    if machine.trusted_signer not in ("", image.signer):
        return f"the signature of {machine.trusted_signer}"
    return None
