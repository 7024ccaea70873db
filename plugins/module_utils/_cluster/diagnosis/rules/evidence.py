"""Picking the line of a log that tells why something fails."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime

from ...._base.waiting import duration
from ...._config.log_secrets import mask_log_line
from ..readings import KERNEL_LOG, NodeReading

LONGEST_LINE = 300
# Longer than the five minutes for which the kubelet lets a crashing container wait.
RECENT_SECONDS = 600
# Talos keeps UTC. The kubelet gives the time in milliseconds.
TIME = re.compile(r'(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)|"ts":(\d{10})\d{3}\b')
# What the container runtime and talosctl dmesg put before a message.
PREFIX = re.compile(r"^(?:\S+Z std(?:out|err) [FP] |\w+: +\w+: \[[^\]]+\]: (?:\[talos\] )?)")
FATAL = re.compile(r'^(?:Error:|panic:|F\d{4} )|"level":"(?:fatal|panic)"|command failed')
ERROR = re.compile(r'^E\d{4} |"level":"(?:warn|error)"|"err":|\b(?:error|failed)\b', re.IGNORECASE)
# Talos logs the error of a pull that it retries only once. containerd logs each failed fetch.
FAILED_PULL = re.compile(r"retrying.*(?:pull|resolve|image)|failed to pull|fetch failed", re.IGNORECASE)
# Healthy programs log these errors as they start, or under load.
HARMLESS = re.compile(
    "Container runtime network not ready|Image garbage collection failed once|apply request took too long"
    "|Error removing old endpoints"
)
# Fields of a JSON line that tell nothing about the cause.
NOISE = ("ts", "time", "caller", "level", "logger", "v", "stacktrace")


def last_words(reading: NodeReading, log: str) -> list[str]:
    """Quote a log's last fatal error, or else its last error, or else its last line.

    Every program logs errors as it starts, so an old line counts only if it is fatal.
    """
    lines = reading.logs.get(log, [])
    recent = [line for line in _recent(reading, lines) if not HARMLESS.search(line)]
    errors = _matching(lines, FATAL) or _matching(recent, ERROR)
    if errors:
        return _quoted(reading, f"the last error of {log}", errors)
    return _quoted(reading, f"the last line of {log}", [line for line in lines[-1:] if line in recent])


def kernel_line(reading: NodeReading, pattern: re.Pattern[str] | str, *, only_recent: bool = False) -> list[str]:
    """Quote the last line of the kernel's log that matches, if any does. Talos writes its own messages there too."""
    lines = _matching(reading.logs.get(KERNEL_LOG, ()), pattern)
    return _quoted(reading, "dmesg", _recent(reading, lines) if only_recent else lines)


def said_by(reading: NodeReading, *statements: object) -> list[str]:
    """Name the host in each statement, since findings of several hosts may be merged."""
    return [f"{reading.host}: {shortened(str(each))}" for each in statements if each]


def shortened(text: str) -> str:
    """Secrets are masked first, since the cut could take away the words by which they are known."""
    text = mask_log_line(" ".join(text.split()))
    if len(text) <= LONGEST_LINE:
        return text
    # Go wraps errors from the left, so the reason is at the end.
    beginning = textwrap.shorten(text, LONGEST_LINE // 2, placeholder="")
    return f"{beginning} [...] {text[-LONGEST_LINE // 2 :]}".strip()


def _matching(lines: Iterable[str], pattern: re.Pattern[str] | str) -> list[str]:
    return [line for line in lines if re.search(pattern, PREFIX.sub("", line))]


def _recent(reading: NodeReading, lines: Iterable[str]) -> list[str]:
    return [line for line in lines if (_age(reading, line) or 0) < RECENT_SECONDS]


def _quoted(reading: NodeReading, origin: str, lines: Sequence[str]) -> list[str]:
    if not lines:
        return []
    if (age := _age(reading, lines[-1])) is not None and age >= 0:
        origin += f", {duration(age)} ago"
    return [f"{reading.host}: {origin}: {shortened(_plain(PREFIX.sub('', lines[-1])))}"]


def _age(reading: NodeReading, line: str) -> float | None:
    found = TIME.search(line)
    if not (found and reading.logs_read_at):
        return None
    try:
        written = datetime.fromisoformat(f"{found[1]}Z").timestamp() if found[1] else int(found[2])
    except ValueError:
        return None
    return reading.logs_read_at.timestamp() - written


def _plain(line: str) -> str:
    """etcd and the kubelet log JSON."""
    try:
        fields = json.loads(line)
        message = fields.pop("msg")
    except (ValueError, KeyError, AttributeError, TypeError):
        return line
    details = ", ".join(f"{name}={value}" for name, value in fields.items() if name not in NOISE)
    return f"{message} ({details})" if details else str(message)
