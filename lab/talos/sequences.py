"""What a machine does over time: install, reboot, upgrade and reset."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection

from lab import chance
from lab.factory import Image, PullError
from lab.seam import KubeError
from lab.site import Site
from lab.talos import installer
from lab.talos.config import Config
from lab.talos.disks import Disk
from lab.talos.etcd import EtcdError
from lab.talos.machine import GRACE_SECONDS, Boot, Machine, Phase
from lab.talos.slots import Slots

log = logging.getLogger(__name__)

# Lets the reply to a request leave before the machine acts on it.
REPLY_SECONDS = 0.1
MOUNT_SECONDS = 0.1
# How long a control plane tries to join etcd before that service fails.
JOIN_SECONDS = 30 * 60
LOCKED_PHASES = (Phase.REBOOTING, Phase.UPGRADING, Phase.RESETTING, Phase.SHUTTING_DOWN)


class Sequencer:
    """Runs one sequence at a time on a machine."""

    def __init__(self, site: Site, machine: Machine) -> None:
        self.site = site
        self.machine = machine
        self.actor = str(chance.uuid4())

    def begin(self, phase: Phase, steps: Callable[[], Awaitable[None]]) -> str:
        """Like Talos, acknowledge a request with an actor ID, and drop it if another sequence holds the lock."""

        async def run() -> None:
            await asyncio.sleep(REPLY_SECONDS)
            await steps()

        if self.machine.phase not in LOCKED_PHASES:
            self.interrupt()
            if self.machine.phase is not Phase.INSTALLING:
                self.machine.phase = phase
            self.site.announce(self.machine)
            self.machine.sequence = self.site.spawn(run())
        return self.actor

    def interrupt(self) -> None:
        if self.machine.sequence:
            self.machine.sequence.cancel()

    def cut_power(self) -> None:
        machine = self.machine
        ended, machine.boot, machine.phase = machine.boot, Boot(id=machine.boot.id), Phase.OFF
        for pending in (ended.rollback, ended.installer, ended.etcd_start):
            if pending:
                pending.cancel()
        if machine.slots:
            machine.slots.running = None
        ended.wake_watchers()
        self.site.changed(machine)

    def power_on(self, *, by_kexec: bool = False) -> None:
        machine = self.machine
        if (image := self._choose_image(by_kexec)) is None:
            return
        machine.image = image
        machine.boot = Boot(config=machine.stored_config)
        machine.storage.whole_disks.clear()
        machine.phase = Phase.RUNNING if machine.stored_config else Phase.MAINTENANCE
        if machine.stored_config:
            self._boot_on()
        self.site.changed(machine)

    def _choose_image(self, by_kexec: bool) -> Image | None:
        """None if the machine does not start."""
        machine, slots = self.machine, self.machine.slots
        if slots is None or "pxe" in machine.faults:
            return machine.medium
        if "iso-first" in machine.faults:
            log.warning("%s: its ISO has halted, since a disk has Talos", machine.name)
            return None
        if slots.fallback and machine.faults.pop("fallback", None) is not None:
            slots.fall_back()
            by_kexec = False
        slot = slots.default if machine.faults.pop("boot-menu", None) is None else slots.other
        if slot in slots.broken:
            log.warning("%s: Talos %s does not boot", machine.name, slots.images[slot])
            return None
        image = slots.boot(slot, by_kexec=by_kexec)
        if lack := installer.what_hardware_misses(machine, image):
            self.site.journal.harm(installer.UNBOOTABLE, machine.name, f"Talos {image} lacks {lack}")
            return None
        return image

    def _boot_on(self) -> None:
        """The API answers before EPHEMERAL is mounted, and so before any service runs."""
        machine, boot = self.machine, self.machine.boot

        def later(seconds: float, step: Callable[[], None]) -> None:
            def in_this_boot() -> None:
                if machine.boot is boot:
                    step()
                    self.site.changed(machine)

            asyncio.get_running_loop().call_later(seconds, in_this_boot)

        later(machine.seconds_of("slow-mount", MOUNT_SECONDS), machine.start_services)
        if machine.is_controlplane:
            later(JOIN_SECONDS, lambda: setattr(boot, "etcd_gave_up", not machine.etcd))
        if seconds := machine.seconds_of("slow-ready"):
            del machine.faults["slow-ready"]
            boot.is_settling = True
            later(seconds, lambda: setattr(boot, "is_settling", False))

    def _stop_pods(self) -> None:
        """Talos first lets a control plane resign from the VIP's election, while its etcd still runs."""
        self.machine.boot.is_stopping_pods = True
        if self.machine.is_controlplane:
            self.site.changed(self.machine)

    async def _shut_down(self) -> None:
        if (running := self.machine.boot.installer) and not running.done():
            self.site.journal.harm("install cut short", self.machine.name, "it went down while its installer ran")
        self._stop_pods()
        await asyncio.sleep(self.machine.seconds_of("slow-stop"))
        if self.machine.up:
            await self.site.kubernetes.before_power_off(self.machine, self.machine.phase is Phase.SHUTTING_DOWN)
        # In a reboot or an upgrade this event makes talosctl pause, and it would miss a boot as quick as the lab's.
        if self.machine.phase is Phase.RESETTING:
            self.machine.emit("TaskEvent", self.actor, task="stopAllServices", action="START")
        await asyncio.sleep(REPLY_SECONDS)
        self.cut_power()

    async def _start_again(self, by_kexec: bool = False) -> None:
        if by_kexec and "no-kexec" in self.machine.faults:
            self.site.journal.harm(installer.UNBOOTABLE, self.machine.name, "it hangs in kexec")
            return
        await asyncio.sleep(self.machine.seconds_of("slow-reboot", self.site.reboot_seconds))
        self.power_on(by_kexec=by_kexec)

    async def _drain(self) -> None:
        """Talos only logs a drain that fails, and carries on."""
        if self.machine.up:
            try:
                await self.site.kubernetes.drain(self.machine)
            except KubeError as error:
                log.warning("%s: drain failed: %s", self.machine.name, error)

    async def reboot(self, *, powercycle: bool = False) -> None:
        # Cutting short the first boot of a new image counts as its failure.
        if (slots := self.machine.slots) and slots.is_on_trial:
            slots.fall_back()
        await self._shut_down()
        await self._start_again(by_kexec=not powercycle)

    async def shutdown(self, *, force: bool) -> None:
        if not force:
            await self._drain()
        await self._shut_down()

    def configure(self, config: Config) -> None:
        """Leave maintenance mode. A machine that already has Talos on a disk boots on, and installs nothing."""
        machine = self.machine

        async def steps() -> None:
            await asyncio.sleep(REPLY_SECONDS)
            machine.activate(config)
            machine.boot.applied = True
            if machine.installed:
                machine.stored_config, machine.phase = config, Phase.RUNNING
                self._boot_on()
                self.site.changed(machine)
            else:
                await self._install(config)

        machine.phase = Phase.INSTALLING
        machine.sequence = self.site.spawn(steps())

    async def _install(self, config: Config) -> None:
        machine, boot, step = self.machine, self.machine.boot, self.site.reboot_seconds / 8
        boot.ephemeral = "waiting"
        self.site.changed(machine)
        if disk := machine.storage.install_target(config):
            image = await self._pull_until_found(
                config.installer or f"ghcr.io/siderolabs/installer:{machine.talos_version}"
            )
            await asyncio.sleep(step)
            boot.ephemeral = "failed"
            await asyncio.sleep(step)
            machine.storage.install(disk)
            machine.slots, machine.stored_config = Slots(installer.with_arguments(image, config)), config
            boot.ephemeral, boot.install_error = "ready", ""
            self.site.changed(machine)
            await asyncio.sleep(machine.seconds_of("slow-install", step))
            boot.ephemeral = "closed"
            await asyncio.sleep(step)
        elif config.unattended_install:
            boot.install_error = "no disk matched the selector"
            return
        else:
            log.warning("%s: the install disk does not exist; back to maintenance mode", machine.name)
        self.cut_power()
        await self._start_again()

    async def _pull_until_found(self, reference: str) -> Image:
        while True:
            try:
                return self.site.factory.pull(reference)
            except PullError as error:
                log.warning("%s: stuck installing: %s", self.machine.name, error)
                self.machine.boot.install_error = str(error)
                await self.site.factory.registered.wait()

    async def upgrade(self, image: Image, *, staged: bool, powercycle: bool) -> None:
        machine = self.machine
        if not staged:
            await self._drain()
        assert machine.config
        if failure := await installer.upgrade(self.site, machine, installer.with_arguments(image, machine.config)):
            log.warning("%s: the installer failed: %s", machine.name, failure)
        await self._shut_down()
        await self._start_again(by_kexec=not powercycle)

    async def reset(
        self, *, graceful: bool, reboot: bool, system_disk: bool, labels: Collection[str], disks: Collection[Disk]
    ) -> None:
        machine = self.machine
        if graceful:
            await self._drain()
            self._stop_pods()
            if machine.etcd and machine.etcd.running:
                try:
                    machine.etcd.ring.leave(machine.etcd)
                except EtcdError as error:
                    failure = {"message": f"failed to leave cluster: {error}"}
                    machine.emit("SequenceEvent", self.actor, sequence="reset", error=failure)
                    await self.reboot()
                    return
                self.site.changed(machine)
        await self._shut_down()
        for disk in disks:
            disk.wipe()
        self.wipe(labels, system_disk=system_disk)
        if reboot:
            await self._start_again()

    def wipe(self, labels: Collection[str] = (), *, system_disk: bool) -> None:
        machine = self.machine
        if system_disk or "STATE" in labels:
            machine.stored_config = None
        if system_disk or "EPHEMERAL" in labels:
            machine.etcd, machine.has_joined = None, False
            machine.faults.pop("etcd-alarm", None)
            self.site.kubernetes.folders.wipe_ephemeral(machine)
        for label in labels:
            machine.storage.wipe_partition(label)
        if system_disk:
            machine.storage.wipe_system_disk()
            machine.slots = None
        self.site.changed(machine)

    def try_config(self, config: Config, seconds: float) -> None:
        boot, previous = self.machine.boot, self.machine.config
        assert previous

        def roll_back() -> None:
            self.machine.activate(previous)
            self.site.changed(self.machine)

        self.cancel_rollback()
        boot.rollback = asyncio.get_running_loop().call_later(seconds, roll_back)
        self.apply_live(config)

    def cancel_rollback(self) -> None:
        if self.machine.boot.rollback:
            self.machine.boot.rollback.cancel()

    def apply_live(self, config: Config) -> None:
        self.machine.activate(config)
        # Soon rather than now: the reply has to leave from the address that the request came to.
        asyncio.get_running_loop().call_soon(self.site.changed, self.machine)
        if self.machine.boot.kubelet_is_broken:
            asyncio.get_running_loop().call_later(GRACE_SECONDS + 1, self.site.changed, self.machine)
