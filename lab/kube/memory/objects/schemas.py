"""A custom resource's OpenAPI schema: pruning, defaults and validation. Its CEL rules are not evaluated."""

import re
from typing import Any

from lab.kube.objects import Object

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}


def copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: copied(each) for name, each in value.items()}
    return [copied(each) for each in value] if isinstance(value, list | tuple) else value


def conformed(value: Any, schema: Object, path: str, problems: list[str], unknown: list[str]) -> Any:
    """Return a copy with defaults and without unknown fields, whose paths are added to `unknown`."""
    if isinstance(value, tuple):
        value = list(value)
    wanted = schema.get("type")
    if wanted and type(value) not in _TYPES[wanted]:
        if value is not None or not schema.get("nullable"):
            problems.append(f"{path}: Invalid value: {path} in body must be of type {wanted}")
        return value
    if isinstance(value, dict):
        return _conformed_object(value, schema, path, problems, unknown)
    if isinstance(value, list):
        items = schema.get("items", {"x-kubernetes-preserve-unknown-fields": True})
        return [conformed(each, items, f"{path}[{index}]", problems, unknown) for index, each in enumerate(value)]
    if "enum" in schema and value not in schema["enum"]:
        problems.append(f'{path}: Unsupported value: "{value}": supported values: {schema["enum"]}')
    if isinstance(value, str) and "pattern" in schema and not re.search(schema["pattern"], value):
        problems.append(f"{path}: Invalid value: {path} in body should match '{schema['pattern']}'")
    if type(value) in _TYPES["number"] and not schema.get("minimum", value) <= value <= schema.get("maximum", value):
        problems.append(f"{path}: Invalid value: {value}: {path} in body is out of range")
    return value


def _conformed_object(value: Object, schema: Object, path: str, problems: list[str], unknown: list[str]) -> Object:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    result = {}
    for name, each in value.items():
        place, below = f"{path}.{name}" if path else name, properties.get(name, others)
        if not path and name in ("apiVersion", "kind", "metadata"):
            result[name] = each
        elif isinstance(below, dict):
            if each is not None or below.get("nullable"):
                result[name] = conformed(each, below, place, problems, unknown)
        elif below or schema.get("x-kubernetes-preserve-unknown-fields"):
            result[name] = copied(each)
        else:
            unknown.append(place)
    for name, below in properties.items():
        if "default" in below and name not in result:
            result[name] = conformed(below["default"], below, f"{path}.{name}", problems, unknown)
    for name in schema.get("required", ()):
        if name not in result:
            problems.append(f"{path}.{name}: Required value".lstrip("."))
    return result
