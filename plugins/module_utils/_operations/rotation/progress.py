"""How far a rotation has come. It is an entry of the cluster's journal, which keeps other operations out."""

import hmac
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from pydantic import BaseModel

from ..._base.commands import command
from ..._base.yaml_text import dig
from ..._cluster.record.format import Record
from ..._cluster.record.journal import ROTATION
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.bundle import PLACES, Bundle, Place
from .bundle_files import BundleFiles
from .secrets import Bundles, account_public_key
from .steps import Pass, plan_steps

RUN_AGAIN = "The same command goes on from here."


class PublicParts(BaseModel):
    """The parts of a secrets bundle that the cluster record may hold: its certificates, and nothing secret."""

    fingerprint: str
    # In the bundle's own layout, for the secrets that the rotation replaces.
    values: dict[str, dict[str, Any]]
    # An HMAC under the rotation's other bundle. Its holder can then trust a server with a certificate from these CAs.
    signature: str = ""

    @classmethod
    def of(cls, bundle: Bundle, secrets: Iterable[str], *, signed_for: Bundle) -> Self:
        values: dict[str, dict[str, Any]] = {}
        for section, key in (place for name in secrets for place in PLACES[name]):
            if dig(bundle.data, section, key):
                values.setdefault(section, {})[key] = _public_part(bundle, (section, key))
        parts = cls(fingerprint=bundle.fingerprint, values=values)
        parts.signature = parts._signature(signed_for)
        return parts

    @property
    def places(self) -> list[Place]:
        return [(section, key) for section, keys in self.values.items() for key in keys]

    def is_signed_for(self, bundle: Bundle) -> bool:
        return hmac.compare_digest(self.signature.encode(), self._signature(bundle).encode())

    def as_bundle(self, other: Bundle) -> Bundle:
        """The secrets that the rotation does not replace are taken from its other bundle."""
        data = {section: dict(values) for section, values in other.data.items() if isinstance(values, dict)}
        for section, keys in self.values.items():
            data[section] |= keys
        return Bundle(data, "the lost bundle", is_partial=True)

    def _signature(self, bundle: Bundle) -> str:
        key = json.dumps([bundle.at(place) for places in PLACES.values() for place in places])
        return hmac.new(key.encode(), json.dumps(self.values, sort_keys=True).encode(), "sha256").hexdigest()


def _public_part(bundle: Bundle, place: Place) -> Any:
    if place == ("certs", "k8sserviceaccount"):
        return {"public": account_public_key(bundle)}
    if place[0] == "certs":
        return {"crt": dig(bundle.data, *place, "crt")}
    if place == ("secrets", "bootstraptoken"):
        # Its ID is the name of its Secret.
        return f"{bundle.bootstrap_token.partition('.')[0]}."
    return ""


class Progress(BaseModel, extra="allow"):
    request: list[str]
    bundles: str
    overlaps: bool
    # With these, either bundle alone is enough to end the rotation.
    old: PublicParts | None = None
    new: PublicParts | None = None
    # True while the secrets of a lost bundle, which no node has used, are taken out of the nodes again.
    is_abandoned: bool = False
    finished: list[str] = []
    # The hosts that the current pass has staged and rebooted, and the containers that it waits to see replaced.
    staged: set[str] = set()
    rebooted: set[str] = set()
    containers: dict[str, dict[str, str]] = {}

    def describe(self, bundles: Bundles) -> None:
        self.bundles = bundles.fingerprint
        self.old = PublicParts.of(bundles.old, bundles.secrets, signed_for=bundles.new)
        self.new = PublicParts.of(bundles.new, bundles.secrets, signed_for=bundles.old)

    def begin_next_step(self) -> None:
        self.staged, self.rebooted, self.containers = set(), set(), {}


@dataclass
class Rotation:
    session: Session
    bundles: Bundles
    nodes: list[Node]
    progress: Progress
    # Whether an earlier run may have left a node in the middle of the current pass.
    is_resumed: bool = False

    @cached_property
    def files(self) -> BundleFiles:
        return BundleFiles(self.session, self.bundles)

    def record_reboot(self, node: Node) -> None:
        """Other nodes of the wave do this at the same time, perhaps in other forks."""

        def add(record: Record) -> None:
            saved = record.journal[ROTATION]
            saved["rebooted"] = sorted({*saved["rebooted"], node.name})

        self.progress.rebooted.add(node.name)
        self.session.read_with_retries("the cluster record", lambda: self.session.records.update(add), left=RUN_AGAIN)

    @property
    def is_switched(self) -> bool:
        """Whether the new bundle has become the cluster's own."""
        return "switch" in self.progress.finished

    @property
    def passes_left(self) -> list[Pass]:
        passes = plan_steps(self.bundles.secrets, self.progress.overlaps)
        has_work = (pass_ for pass_ in passes if pass_.nodes(self.nodes) or not pass_.roles)
        return [pass_ for pass_ in has_work if pass_.name not in self.progress.finished]

    def save(self) -> None:
        session, progress = self.session, self.progress
        saved = progress.model_dump() | {
            "staged": sorted(progress.staged),
            "rebooted": sorted(progress.rebooted),
            "cause": "a rotation of its secrets is unfinished",
            "remedy": f"Finish it with {command('rotate', confirm=session.cluster.name)}.",
        }
        write = partial(session.records.write_journal, ROTATION, saved)
        session.read_with_retries("the cluster record", write, left=RUN_AGAIN)

    def finish(self, pass_: Pass) -> None:
        self.progress.finished.append(pass_.name)
        # Format 1 had no passes of this kind, so one may be taken while a later pass is half done.
        if pass_.way != "disconnect":
            self.progress.begin_next_step()
            self.is_resumed = False
        self.save()
