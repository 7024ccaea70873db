"""Reading the cluster record, and changing it by compare-and-swap."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._base.commands import command
from ..._base.errors import Problem, Refusal
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CONFIG_MAP, Kubernetes
from .format import NAME, NAMESPACE, Journal, NodeEntry, Record, node_key
from .journal import put
from .migration import is_format_1_annotation

NO_RECORD = Problem(f"ConfigMap {NAMESPACE}/{NAME}", "the cluster has no record", f"Run {command('site')}.")
Relabel = Callable[[Record], list[tuple[str, str]]]


class Records:
    def __init__(self, kubernetes: Kubernetes, relabel: Relabel) -> None:
        """Every reading is relabelled for the inventory as it is now, and the next write stores that."""
        self._kubernetes = kubernetes
        self._relabel = relabel
        # Of the last reading: each key that has moved, with its new one.
        self.moves: list[tuple[str, str]] = []

    def read(self) -> Record | None:
        record = self.as_stored()
        if record is not None:
            self.moves = self._relabel(record)
        return record

    def entries(self) -> dict[str, NodeEntry]:
        """Return the nodes' entries by their keys. A cluster without a record has none."""
        record = self.read()
        return record.nodes if record else {}

    def entry(self, host: str) -> NodeEntry | None:
        return self.entries().get(node_key(host))

    def as_stored(self) -> Record | None:
        """Return the record without relabelling it, for a caller that has no inventory."""
        stored = self._kubernetes.get(CONFIG_MAP, NAME, NAMESPACE)
        return None if stored is None else Record.from_config_map(stored)

    def annotations(self) -> dict[str, str]:
        """Return the record's annotations, such as the fingerprint of the secrets bundle."""
        return dict(dig(self._kubernetes.get(CONFIG_MAP, NAME, NAMESPACE), "metadata", "annotations", default={}))

    def annotate(self, key: str, value: str | None) -> bool:
        return self.update(lambda _: None, {key: value})

    def set(self, host: str | None = None, **fields: Any) -> bool:
        """Set fields of a host's entry, or of the record itself."""
        return self.update(lambda record: vars(record.entry(host) if host else record).update(fields))

    def journal(self) -> Journal:
        """Return the unfinished work on the whole cluster."""
        record = self.as_stored()
        return record.journal if record else {}

    def write_journal(self, name: str, saved: dict[str, Any] | None) -> bool:
        """Begin or update an entry of the cluster's journal. None ends it."""
        return self.update(lambda record: put(record.journal, name, saved))

    def create(self, record: Record) -> bool:
        """Return False if the cluster has a record already."""
        body = {"metadata": {"name": NAME, "namespace": NAMESPACE}, "data": record.to_data()}
        return not self._kubernetes.update(CONFIG_MAP, NAME, NAMESPACE, lambda stored: None if stored else body)[0]

    def update(self, change: Callable[[Record], None], annotations: Mapping[str, str | None] | None = None) -> bool:
        """Return whether anything changed. `change` edits a fresh copy, again after a lost race. It may refuse."""

        def edited(stored: Document | None) -> Document | None:
            if stored is None:
                raise Refusal(NO_RECORD)
            record = Record.from_config_map(stored)
            data_before, before = record.to_data(), stored["metadata"].get("annotations", {})
            self._relabel(record)
            change(record)
            wanted = {key: value for key, value in {**before, **(annotations or {})}.items() if value is not None}
            data = record.to_data()
            if (data, wanted) == (data_before, before):
                return None
            kept = {key: value for key, value in wanted.items() if not is_format_1_annotation(key)}
            return {**stored, "metadata": {**stored["metadata"], "annotations": kept}, "data": data}

        return bool(self._kubernetes.update(CONFIG_MAP, NAME, NAMESPACE, edited)[1])
