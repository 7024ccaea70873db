"""The merges of one role's patches, with one run of talosctl for all nodes that share a stencil."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from ..._base.errors import Refusal
from ..._base.parallel import CPU_WORKERS, in_parallel
from ..._clients.talosctl import Talosctl
from ..._talos.machine_config import MachineConfig
from ..patches.merge import merge
from .templates import Patches, find_templates


class Merges:
    def __init__(self, talosctl: Talosctl, base: MachineConfig, variants: Collection[Patches]) -> None:
        self._talosctl, self._base = talosctl, base
        self._fillings = find_templates(variants, base.text)
        samples = {filling.template: patches for patches, filling in self._fillings.items()}
        merged = in_parallel(self._merged_template, samples.values(), CPU_WORKERS)
        self._templates = {template: merged[patches] for template, patches in samples.items()}

    def quick(self, patches: Patches) -> MachineConfig | None:
        """None if these patches need a merge of their own."""
        filling = self._fillings.get(patches)
        text = self._templates[filling.template] if filling else None
        return MachineConfig(filling.fill(text)) if filling and text else None

    def _merged_template(self, sample: Patches) -> str | None:
        """None unless it gives, for one real node, exactly what talosctl does."""
        filling = self._fillings[sample]
        marked = [replace(patch, text=text) for patch, text in zip(sample, filling.template, strict=True)]
        with suppress(Refusal):
            text = merge(self._talosctl, self._base, marked).text
            if filling.fill(text) == merge(self._talosctl, self._base, sample).text:
                return text
        return None
