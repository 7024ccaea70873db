"""Image Factory schematics. An ID is the SHA-256 of the factory's own serialisation, which this reproduces."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel
from pydantic.alias_generators import to_camel

from .._base import yaml_text

INDENT = 4
# Text that Go takes for another type, and so puts in double quotes. It ignores `_` in a number.
OTHER_TYPE = re.compile(
    r"|~|null|Null|NULL|true|True|TRUE|false|False|FALSE|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
    r"|\d{4}-\d\d?-\d\d?(?:[Tt]\d\d?:\d\d?:\d\d?(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:\d\d?(?:\.\d+)?)?"
)
# What only YAML 1.1 would, it puts in single ones.
OLD_TYPE = re.compile(
    r"[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|<<|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?"
)
NUMBER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
)


class _Part(BaseModel, alias_generator=to_camel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """Fields are in the factory's order, on which the ID depends."""


class Overlay(_Part):
    image: str = ""
    name: str = ""
    options: dict[str, Any] = {}


class MetaValue(_Part):
    key: int
    value: str


class SystemExtensions(_Part):
    official_extensions: tuple[str, ...] = ()


class SecureBoot(_Part):
    enroll_keys: str = ""
    include_well_known_certificates: bool = False


class DiskImage(_Part):
    sector_size: int = 0


class Customization(_Part):
    embedded_machine_configuration: str = ""
    extra_kernel_args: tuple[str, ...] = ()
    meta: tuple[MetaValue, ...] = ()
    system_extensions: SystemExtensions = SystemExtensions()
    # `none` is the factory's word for no choice.
    bootloader: Annotated[str, AfterValidator(lambda name: "" if name.lower() == "none" else name.lower())] = ""
    secureboot: SecureBoot = SecureBoot()
    disk_image: DiskImage = DiskImage()


class Schematic(_Part):
    owner: str = ""
    overlay: Overlay = Overlay()
    customization: Customization = Customization()

    @property
    def extensions(self) -> tuple[str, ...]:
        return self.customization.system_extensions.official_extensions

    @cached_property
    def text(self) -> str:
        data = self.as_written()
        if "overlay" in data:
            options = {"options": _sorted_keys(self.overlay.options)} if self.overlay.options else {}
            data["overlay"] = {"image": self.overlay.image, "name": self.overlay.name, **options}
        return "".join(f"{line}\n" for line in _lines(data, 0))

    @property
    def id(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def as_written(self) -> dict[str, Any]:
        data = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return {**data, "customization": data.get("customization", {})}

    def with_extensions(self, names: Iterable[str]) -> "Schematic":
        """Order is part of the ID, so those already there stay where they are."""
        added = [name for name in dict.fromkeys(names) if name not in self.extensions]
        return self._holding([*self.extensions, *added])

    def without_extensions(self, names: Collection[str]) -> "Schematic":
        return self._holding([name for name in self.extensions if name not in names])

    def _holding(self, extensions: list[str]) -> "Schematic":
        section = {"customization": {"systemExtensions": {"officialExtensions": extensions}}}
        return Schematic.model_validate(yaml_text.merged(self.as_written(), section))


def official_name(extension: str) -> str:
    return (extension if "/" in extension else f"siderolabs/{extension}").lower()


def _sorted_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _sorted_keys(value[key]) for key in sorted(value, key=_as_go_sorts)}


def _as_go_sorts(key: str) -> list[tuple[bool, int, str]]:
    """Letters come after all else, and digits count as numbers."""
    return [(part.isalpha(), int(part) if part.isdecimal() else 0, part) for part in re.findall(r"\d+|\D", key)]


def _lines(mapping: dict[str, Any], column: int) -> Iterator[str]:
    inner = (column // INDENT + 1) * INDENT
    for key, value in mapping.items():
        head = f"{' ' * column}{_scalar(key, column)}:"
        if value and isinstance(value, dict):
            yield head
            yield from _lines(value, inner)
        elif value and isinstance(value, list):
            yield head
            for item in value:
                text = "\n".join(_lines(item, inner + 2)) if isinstance(item, dict) else _scalar(item, inner + 2)
                yield f"{' ' * inner}- {text.lstrip()}"
        else:
            yield f"{head} {_scalar(value, inner)}"


class _Emitter(yaml.SafeDumper):
    """It quotes only for the sake of syntax."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def _scalar(value: Any, column: int) -> str:
    if isinstance(value, str):
        return _string(value, column)
    return yaml_text.dump([value]).removeprefix("- ").strip()


# Every node has a schematic, and the emitter is slow.
@lru_cache(maxsize=256)
def _string(value: str, column: int) -> str:
    if OTHER_TYPE.fullmatch(value) or (value[0] != "_" and NUMBER.fullmatch(value.replace("_", ""))):
        return f'"{value}"'
    if OLD_TYPE.fullmatch(value):
        return f"'{value}'"
    style = None if "\n" not in value else "|" if value.strip() else '"'
    text = yaml.dump([value], Dumper=_Emitter, default_style=style, allow_unicode=True, width=yaml_text.NEVER_WRAP)
    first, *block = text.removesuffix("...\n").removeprefix("- ").splitlines()
    return "\n".join([first, *(" " * column + line[2:] if line else "" for line in block)])


STOCK = Schematic()
