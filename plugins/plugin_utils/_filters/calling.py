"""Plain values in, and our errors out as Ansible's."""

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError
from pydantic import ValidationError

from ...module_utils._base.errors import Refusal, TalosError
from ...module_utils._inventory.settings import explain
from .._inventory import plain


def call(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    try:
        return function(*plain(arguments), **plain(keywords))
    except ValidationError as error:
        raise AnsibleFilterError(str(Refusal(*map(explain, error.errors())))) from None
    except TalosError as error:
        raise AnsibleFilterError(str(error)) from None
