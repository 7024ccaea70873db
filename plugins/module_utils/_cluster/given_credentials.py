"""Credentials that a run is given instead of the secrets bundle."""

from base64 import b64encode
from collections.abc import Callable
from pathlib import Path

from .._base import clock
from .._base.certificates import ClientIdentity
from .._base.commands import command
from .._base.controller import Controller
from .._base.errors import Problem, Refusal
from .._base.text import decode
from .._config.redaction import Redactor

# Any config with a key in it is longer. Text must never be taken for a path, which errors would show.
LONGEST_PATH = 400


def read_given(
    variable: str, value: str, parse: Callable[[str, str], ClientIdentity], controller: Controller, redactor: Redactor
) -> ClientIdentity:
    if "\n" in value or len(value) > LONGEST_PATH:
        text, source = value, variable
    else:
        path = Path(value).expanduser()
        source = f"{variable} ({path})"
        text = decode(controller.read(path), source)
    identity = parse(text, source)
    redactor.learn_values([identity.key.decode(), b64encode(identity.key).decode()])
    if identity.expires <= clock.now():
        cause = f"its certificate expired at {identity.expires:%Y-%m-%d %H:%M} UTC"
        raise Refusal(Problem(source, cause, f"Issue another with {command('credentials')}."))
    return identity
