"""Refusing a variable whose YAML aliases are past the limits, before Ansible's templating expands them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible._internal._templating._lazy_containers import _AnsibleLazyTemplateMixin
from ansible.errors import AnsibleError

from ..module_utils._base.limits import AliasCounter, OverLimit

# The values that have passed in this task, by their IDs. All hosts of a group share the group's values.
_PASSED: dict[int, Any] = {}


def check_aliases(value: Any) -> None:
    """Raise OverLimit. Only what Ansible has parsed can have aliases, and its lazy copy has the same ones."""
    if not isinstance(value, (dict, list)) or isinstance(value, _AnsibleLazyTemplateMixin):
        return
    if id(value) not in _PASSED and Origin.is_tagged_on(value):
        AliasCounter(_content_of).check(value)
        _PASSED[id(value)] = value


def _content_of(value: Any) -> str | Iterable[Any]:
    if isinstance(value, dict):
        return chain.from_iterable(value.items())
    return value if isinstance(value, (str, list, tuple)) else ""


@contextmanager
def over_limit_unwrapped() -> Iterator[None]:
    """Ansible wraps what is raised during a template in errors of its own."""
    try:
        yield
    except AnsibleError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OverLimit):
            cause = cause.__cause__
        if cause:
            raise cause from None
        raise
