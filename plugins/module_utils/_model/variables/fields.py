"""The base of all variable groups, and field types that forgive case and spaces but never guess."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    WithJsonSchema,
)

from ..versions import Minor, Version

PREFIX = "talos_"


class Variables(BaseModel):
    """Each field is the inventory variable of its name with `talos_` in front."""

    model_config = ConfigDict(
        alias_generator=lambda name: PREFIX + name,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )


def _version(value: Any) -> Version:
    if isinstance(value, float):
        raise ValueError(
            f"YAML read this as the number {value}, which drops trailing zeros. "
            "Write all three parts of the version, such as 1.20.0"
        )
    return Version.parse(str(value))


def _contract(value: Any) -> Minor:
    if value == 1.1:
        raise ValueError("YAML read this as the number 1.1, which may have been 1.10. Write it with a v, as in v1.10")
    match = re.fullmatch(r"v?(1)\.(\d+)(?:\.\d+)?", str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} is not a Talos minor version, such as v1.12")
    return Minor(int(match[1]), int(match[2]))


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _split_commas(value: Any) -> Any:
    """`-e name=a,b` and AWX surveys can only give text."""
    if isinstance(value, str):
        return [item for item in re.split(r"[,\s]+", value) if item]
    return value


def _url_without_credentials(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must be a URL that starts with https://")
    if "@" in parts.netloc:
        raise ValueError("the URL holds credentials, which would be written to files and logs. Remove them")
    return url.rstrip("/")


def _quoted(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError(f"YAML read this as {value!r}, not as text, and its spelling is lost. Put it in quotes")
    return value


def _path(value: Any) -> Any:
    return Path(value.strip()).expanduser().absolute() if isinstance(value, str) else value


AnyCase = BeforeValidator(_word)
CommaSeparated = BeforeValidator(_split_commas)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Quoted = Annotated[str, BeforeValidator(_quoted)]
Names = Annotated[tuple[Text, ...], CommaSeparated]
Url = Annotated[Text, AfterValidator(_url_without_credentials)]
FilePath = Annotated[Path, BeforeValidator(_path)]
Seconds = Annotated[int, Field(gt=0)]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$"), AnyCase]
FullVersion = Annotated[Version, PlainValidator(_version), WithJsonSchema({"type": "string"})]
Contract = Annotated[Minor, PlainValidator(_contract), WithJsonSchema({"type": ["string", "number"]})]
