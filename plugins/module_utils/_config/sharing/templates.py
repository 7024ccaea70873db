"""Patching once for nodes whose patches differ only in plain values, such as their addresses.

talosctl merges patches with a marker in each such place, and the markers in its result are then replaced. That gives
its own bytes as long as a value is written, sorted and matched just as its marker is. So keys and documents' names are
never marked, equal values share a marker, and one that occurs anywhere else in the config stays as it is.
"""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ..._base.errors import Refusal
from ..._base.parallel import CPU_WORKERS, in_parallel
from ..._clients.talosctl import Talosctl
from ..._talos.machine_config import MachineConfig
from ..patches.merge import merge
from ..patches.patch import Patch

Patches = tuple[Patch, ...]
# Not after a character that makes an escape, a tag or a float of it.
TOKEN = re.compile(r"(?<![\w\\%!.:-])([A-Za-z0-9][\w.:-]*)")
WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z][A-Za-z0-9._-]*")
IPV4 = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?!$)|$)){4}", re.ASCII)
MAC = re.compile(r"[0-9a-f]{2}(?::[0-9a-f]{2}){5}")
# Go quotes what YAML 1.1 would read as a number in base 60.
SEXAGESIMAL = re.compile(r"\d+(?::[0-5]?\d)+")
MOST_MARKERS = 50
# A template costs two runs of talosctl.
FEWEST_USERS = 3


@dataclass(frozen=True)
class Filling:
    # Each patch's text, with markers.
    template: tuple[str, ...]
    values: Mapping[str, str]

    def fill(self, text: str) -> str:
        for marker, value in self.values.items():
            text = text.replace(marker, value)
        return text


def find_templates(variants: Collection[Patches], base: str) -> dict[Patches, Filling]:
    """Find a template for the patches that enough nodes share. `base` is the config that they apply to."""
    alike: dict[Any, list[Patches]] = defaultdict(list)
    for patches in variants:
        # Only the texts count, so hosts with files of their own share a merge too.
        alike[tuple(_pieces(patch.text)[::2] for patch in patches)].append(patches)
    fillings: dict[Patches, Filling] = {}
    for group in (group for group in alike.values() if len(group) >= FEWEST_USERS):
        fillings |= _mark_group(group, base)
    users = defaultdict(list)
    for patches, filling in fillings.items():
        users[filling.template].append(patches)
    return {patches: fillings[patches] for group in users.values() if len(group) >= FEWEST_USERS for patches in group}


def _mark_group(group: Sequence[Patches], base: str) -> Iterator[tuple[Patches, Filling]]:
    # For each patch, the places of the tokens that are not the same for all.
    holes = [
        {place for place, tokens in enumerate(zip(*map(_pieces, texts), strict=True)) if len(set(tokens)) > 1}
        for texts in ({patch.text for patch in same} for same in zip(*group, strict=True))
    ]
    fixed = {*_pieces(base)[1::2]}
    for patch, places in zip(group[0], holes, strict=True):
        fixed |= {token for place, token in enumerate(_pieces(patch.text)) if place not in places}
    everything = "\n".join([base, *(patch.text for patch in group[0])])
    if any(mark in everything for mark in MARKS):
        return
    for patches in group:
        if filling := _mark(patches, holes, fixed):
            yield patches, filling


def _mark(patches: Patches, holes: Sequence[set[int]], fixed: set[str]) -> Filling | None:
    varying = [patch for patch, places in zip(patches, holes, strict=True) if places]
    names = {token for patch in varying for name in _names(patch.data, is_top=True) for token in TOKEN.findall(name)}
    markers: dict[str, str] = {}
    texts = []
    for patch, places in zip(patches, holes, strict=True):
        pieces = list(_pieces(patch.text)) if places else [patch.text]
        for place in sorted(places):
            token = pieces[place]
            if token not in fixed and token not in names and (marker := _marker(token, len(markers))):
                pieces[place] = markers.setdefault(token, marker)
        texts.append("".join(pieces))
    is_unclear = any(patch.is_json_patch or any(mark in patch.text for mark in ("$patch", *MARKS)) for patch in varying)
    if is_unclear or len(markers) > MOST_MARKERS:
        return None
    return Filling(tuple(texts), {marker: token for token, marker in markers.items()})


# What markers begin with. All of one kind are equally long, so that none is part of another.
MARKS = WORD_MARK, IPV4_MARK, IPV6_MARK, MAC_MARK, DIGITS_MARK = (
    "zq7marker",
    "198.19.253.1",
    "2001:db8:7a71::1",
    "02:7a:71:7a:71:",
    "02:57:41:57:41:",
)


def _marker(token: str, number: int) -> str | None:
    """Return a marker for the token, or None if talosctl might spell the value differently."""
    if IPV4.fullmatch(token):
        mark = IPV4_MARK
    elif MAC.fullmatch(token):
        mark = DIGITS_MARK if SEXAGESIMAL.fullmatch(token) else MAC_MARK
    elif WORD.fullmatch(token):
        mark = WORD_MARK
    elif "::" in token and not token.endswith(":") and _is_short_ipv6(token):
        mark = IPV6_MARK
    else:
        return None
    return f"{mark}{number:02}"


def _is_short_ipv6(token: str) -> bool:
    try:
        return str(ipaddress.IPv6Address(token)) == token
    except ValueError:
        return False


def _names(data: Any, is_top: bool = False) -> Iterator[str]:
    """Yield the texts that must not become markers: Talos sorts keys, and identifies documents by name."""
    if isinstance(data, dict):
        yield from map(str, data)
        if is_top:
            yield from (str(data.get(key)) for key in ("apiVersion", "kind", "name"))
        yield from _names(list(data.values()))
    elif isinstance(data, list):
        for child in data:
            yield from _names(child)


@lru_cache(maxsize=8192)
def _pieces(text: str) -> tuple[str, ...]:
    """The tokens are at the odd places."""
    return tuple(TOKEN.split(text))


class Merges:
    def __init__(self, talosctl: Talosctl, base: MachineConfig, variants: Collection[Patches]) -> None:
        self._talosctl, self.base = talosctl, base
        self._fillings = find_templates(variants, base.text)
        samples = {filling.template: patches for patches, filling in self._fillings.items()}
        merged = in_parallel(self._merged_template, samples.values(), CPU_WORKERS)
        self._templates = {template: merged[patches] for template, patches in samples.items()}

    def quick(self, patches: Patches) -> MachineConfig | None:
        """Return the merged config, or None if these patches need a merge of their own."""
        filling = self._fillings.get(patches)
        text = self._templates[filling.template] if filling else None
        return MachineConfig(filling.fill(text)) if filling and text else None

    def _merged_template(self, sample: Patches) -> str | None:
        """Merge the template, and return it only if it gives exactly talosctl's result for one real node."""
        filling = self._fillings[sample]
        marked = [replace(patch, text=text) for patch, text in zip(sample, filling.template, strict=True)]
        with suppress(Refusal):
            text = merge(self._talosctl, self.base, marked).text
            if filling.fill(text) == merge(self._talosctl, self.base, sample).text:
                return text
        return None
