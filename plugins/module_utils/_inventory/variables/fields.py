"""The base of all variable groups, and field types that forgive case and spaces but never guess."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, cast
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainValidator,
    StringConstraints,
    WithJsonSchema,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from ..._base.versions import Minor, Version

PREFIX = "talos_"
# Such as s3://bucket, nas:/export, me@nas:backups or rclone's remote:bucket. A time of day in a name is none.
REMOTE_LOCATION = re.compile(r".*://|[^/:]*:(?!\d\d)")


class Variables(BaseModel):
    """Each field is the inventory variable of its name with `talos_` in front.

    The docstring under a field is its description. Only tools/generate.py reads those, since that is slow.
    """

    model_config = ConfigDict(
        alias_generator=lambda name: PREFIX + name,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def of(cls, settings: "Variables") -> Self:
        """Return a cluster's or a node's settings as a preset's group, which `build_schema` has made part of them."""
        return cast(Self, settings)


@dataclass(frozen=True)
class Shape:
    """A pattern for text. The JSON Schema gets the pattern, and the user gets the words."""

    pattern: str
    words: str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {**handler(schema), "pattern": self.pattern}

    def _check(self, text: str) -> str:
        if not re.fullmatch(self.pattern, text):
            raise ValueError(f"it must be {self.words}")
        return text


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
    return [value] if type(value) is int else value


def _digits_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _url_without_credentials(url: str) -> str:
    scheme, _, rest = url.partition("://")
    authority = re.split(r"[/?#]", rest)[0]
    if scheme.lower() not in ("http", "https") or not authority:
        raise ValueError("it must be a URL that starts with https://, as in https://192.0.2.10:6443")
    if "@" in authority:
        raise ValueError("the URL holds credentials, which would be written to files and logs. Remove them")
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host and (authority.count(":") > 1 or "[" in authority):
        raise ValueError("an IPv6 address must stand in brackets before the port, as in https://[2001:db8::1]:6443")
    if not host:
        raise ValueError("it needs a host, and any port must be a number up to 65535, as in https://192.0.2.10:6443")
    return url.rstrip("/")


def _quoted(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError(f"YAML read this as {value!r}, not as text, and its spelling is lost. Put it in quotes")
    return value


def _path(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if REMOTE_LOCATION.match(value.strip()):
        raise ValueError(
            "it is a URL or a remote location, and only a path on the controller works here. Use a local or mounted "
            "one, and copy the files with your own tool. Put ./ before a local name that has a colon"
        )
    return Path(value.strip()).expanduser().absolute()


PLAIN_NAME = Shape(r"^[A-Za-z0-9][A-Za-z0-9._-]*$", "letters and digits, with . _ or - after the first, as in prod-1")
AnyCase = BeforeValidator(_word)
CommaSeparated = BeforeValidator(_split_commas)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Quoted = Annotated[str, BeforeValidator(_quoted)]
Names = Annotated[tuple[Text, ...], CommaSeparated]
# Of a host or cluster. It must match another or a folder, so a number that YAML has respelt does not go unnoticed.
InventoryName = Annotated[Text, BeforeValidator(_digits_as_text)]
InventoryNames = Annotated[tuple[InventoryName, ...], CommaSeparated]
Url = Annotated[Text, AfterValidator(_url_without_credentials)]
FilePath = Annotated[Path, BeforeValidator(_path)]
Seconds = Annotated[int, Field(gt=0)]
Sha256 = Annotated[str, Shape(r"^[0-9a-f]{64}$", "64 hex digits, as sha256sum prints them"), AnyCase]
FullVersion = Annotated[Version, PlainValidator(_version), WithJsonSchema({"type": "string"})]
Contract = Annotated[Minor, PlainValidator(_contract), WithJsonSchema({"type": ["string", "number"]})]
