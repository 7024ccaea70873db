"""Picking the line of a log that tells why something fails."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence

from ..readings import KERNEL_LOG, NodeReading

LONGEST_LINE = 300
# What the container runtime and talosctl dmesg put before a message.
PREFIX = re.compile(r"^(?:\S+Z std(?:out|err) [FP] |\w+: +\w+: \[[^\]]+\]: (?:\[talos\] )?)")
FATAL = re.compile(r'^(?:Error:|panic:|F\d{4} )|"level":"(?:fatal|panic)"|command failed')
ERROR = re.compile(r'^E\d{4} |"level":"(?:warn|error)"|"err":|\b(?:error|failed)\b', re.IGNORECASE)
FAILED_PULL = re.compile(r"(?:retrying|failed to pull).*(?:pull|resolve|image)|failed to pull", re.IGNORECASE)
# Fields of a JSON line that tell nothing about the cause.
NOISE = ("ts", "time", "caller", "level", "logger", "v", "stacktrace")


def last_words(reading: NodeReading, log: str) -> list[str]:
    """Quote a log's last fatal error, or else its last error, or else its last line."""
    lines = _messages(reading.logs.get(log, ()))
    for pattern in (FATAL, ERROR):
        if matching := [line for line in lines if pattern.search(line)]:
            return _quoted(reading, log, matching)
    return _quoted(reading, log, lines)


def kernel_line(reading: NodeReading, pattern: re.Pattern[str] | str) -> list[str]:
    """Quote the last line of the kernel's log that matches, if any does. Talos writes its own messages there too."""
    lines = _messages(reading.logs.get(KERNEL_LOG, ()))
    return _quoted(reading, KERNEL_LOG, [line for line in lines if re.search(pattern, line)])


def said_by(reading: NodeReading, *statements: object) -> list[str]:
    """Name the host in each statement, since findings of several hosts may be merged."""
    return [f"{reading.host}: {shortened(str(each))}" for each in statements if each]


def shortened(text: str) -> str:
    text = " ".join(text.split())
    if len(text) <= LONGEST_LINE:
        return text
    # Go wraps errors from the left, so the reason is at the end.
    beginning = textwrap.shorten(text, LONGEST_LINE // 2, placeholder="")
    return f"{beginning} [...] {text[-LONGEST_LINE // 2 :]}".strip()


def _messages(lines: Iterable[str]) -> list[str]:
    return [PREFIX.sub("", line) for line in lines]


def _quoted(reading: NodeReading, log: str, lines: Sequence[str]) -> list[str]:
    name = "dmesg" if log == KERNEL_LOG else f"the log of {log}"
    return [f"{reading.host}, {name}: {shortened(_plain(line))}" for line in lines[-1:]]


def _plain(line: str) -> str:
    """etcd and the kubelet log JSON."""
    try:
        fields = json.loads(line)
        message = fields.pop("msg")
    except (ValueError, KeyError, AttributeError, TypeError):
        return line
    details = ", ".join(f"{name}={value}" for name, value in fields.items() if name not in NOISE)
    return f"{message} ({details})" if details else str(message)
