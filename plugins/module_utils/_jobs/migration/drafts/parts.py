"""The base of the models for talhelper's and topf's files."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from ...._base.yaml_text import Document

NOT_CARRIED = "the collection has no use for it, or does not know it, so it is not carried over"


class Part(BaseModel):
    """A field that is not declared is kept aside, so that it can be named."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="allow", frozen=True, defer_build=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return without_nulls(data, depth=1)

    def declared(self) -> Document:
        """Return the fields that were given, without those that talhelper would drop."""
        fields = type(self).model_fields.items()
        return {
            str(field.alias): _declared(getattr(self, name)) for name, field in fields if name in self.model_fields_set
        }

    def undeclared(self, prefix: str = "") -> Iterator[str]:
        yield from (f"{prefix}{key}" for key in self.model_extra or ())
        for name, declared in type(self).model_fields.items():
            value, path = getattr(self, name), f"{prefix}{declared.alias}"
            if isinstance(value, Part):
                yield from value.undeclared(f"{path}.")
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    if isinstance(item, Part):
                        yield from item.undeclared(f"{path}[{index}].")


def _declared(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_declared, value))
    return value.declared() if isinstance(value, Part) else value


def without_nulls(data: Any, depth: int) -> Any:
    """Go reads a key with no value as if it were not there."""
    if not isinstance(data, dict) or not depth:
        return data
    return {key: without_nulls(value, depth - 1) for key, value in data.items() if value not in (None, "")}
