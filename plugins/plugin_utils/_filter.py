"""The base of every filter: plain values in, and our errors out as Ansible's."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ansible.errors import AnsibleFilterError
from pydantic import ValidationError

from ..module_utils._base.errors import Refusal, TalosError
from ..module_utils._inventory.settings import explain
from ._inventory import plain


def filter_module(**functions: Callable[..., Any]) -> type:
    filters = {name: _as_filter(function) for name, function in functions.items()}
    return type("FilterModule", (), {"filters": lambda _: filters})


def _as_filter(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def with_plain_values(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*plain(arguments), **plain(keywords))
        except ValidationError as error:
            raise AnsibleFilterError(str(Refusal(*map(explain, error.errors())))) from None
        except TalosError as error:
            raise AnsibleFilterError(str(error)) from None

    return with_plain_values
