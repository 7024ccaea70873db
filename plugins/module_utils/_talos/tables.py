"""The rows of `talosctl service` and `talosctl mounts`, without their first column, which names the node.

They are split at white space, because talosctl 1.14 prints a long table in parts whose columns differ.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

SERVICE_ROW = re.compile(r"(\S+) +(\S+) +(OK|Fail|\?) +(\S*) ago *(.*)")
MOUNT_ROW = re.compile(r"(\S+) +([\d.]+) +[\d.]+ +([\d.]+) +([\d.]+)% +(.+)")


@dataclass(frozen=True)
class Service:
    name: str
    state: str
    # OK, Fail, or ? for a service that has no health check or has not had one yet.
    health: str
    # How long ago its last event was, as in 3m20s.
    age: str
    event: str

    @property
    def is_well(self) -> bool:
        if self.state == "Running":
            return self.health != "Fail"
        # Only these have to run for as long as the machine does.
        return self.state in ("Finished", "Skipped") and self.name not in ("cri", "etcd", "kubelet")

    def __str__(self) -> str:
        return f"service {self.name} is {self.state}, and its last event ({self.age} ago) is: {self.event}"


@dataclass(frozen=True)
class Filesystem:
    device: str
    size_gb: float
    available_gb: float
    percent_used: float
    path: str

    def __str__(self) -> str:
        free = f"{self.available_gb:.2f} of {self.size_gb:.2f} GB are free"
        return f"{self.device} on {self.path} is {self.percent_used:.0f}% full: {free}"


def parse_services(rows: Iterable[str]) -> dict[str, Service]:
    matches = filter(None, map(SERVICE_ROW.fullmatch, rows))
    return {match[1]: Service(*match.groups()) for match in matches}


def parse_filesystems(rows: Iterable[str]) -> list[Filesystem]:
    matches = filter(None, map(MOUNT_ROW.fullmatch, rows))
    return [Filesystem(each[1], float(each[2]), float(each[3]), float(each[4]), each[5]) for each in matches]
