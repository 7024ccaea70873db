"""One cluster's part of an archive, before it is scrubbed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..._base.errors import TalosError
from ..._cluster.diagnosis.readings import Readings, is_denied
from ..._cluster.session import Session
from .known_secrets import KnownSecrets


@dataclass
class ClusterReport:
    session: Session
    readings: Readings
    secrets: KnownSecrets
    # By name: the text of a log, or data that becomes YAML.
    files: dict[str, Any] = field(default_factory=dict)
    # What is missing, each with the reason.
    gaps: dict[str, str] = field(default_factory=dict)
    # The hosts whose config was read. Only their secrets are known, and so only their logs can be masked.
    known_hosts: set[str] = field(default_factory=set)
    # Whether Kubernetes's Secrets and pods were read. If not, its messages cannot be masked.
    knows_kubernetes: bool = False

    @contextmanager
    def attempt(self, subject: str, reason: str = "") -> Iterator[None]:
        try:
            yield
        except TalosError as error:
            self.gaps[subject] = reason or ("these credentials may not read that" if is_denied(error) else str(error))
