"""The base of every filter. It loads its code from `_filters` on first use, so that a missing library is named."""

from importlib import import_module
from typing import Any

from ansible.errors import AnsibleFilterError

from ._ansible_version import require_supported
from ._libraries import library_message


def filter_module(name: str, file: str = "common") -> type:
    def apply(*arguments: Any, **keywords: Any) -> Any:
        require_supported()
        try:
            common, code = (import_module(f"._filters.{each}", __package__) for each in ("common", file))
        except ModuleNotFoundError as error:
            raise AnsibleFilterError(library_message(str(error.name).partition(".")[0])) from None
        return common.call(getattr(code, name), arguments, keywords)

    return type("FilterModule", (), {"filters": lambda _self: {name: apply}})
