"""Reading the cluster record, and changing it by compare-and-swap."""

from collections.abc import Callable, Mapping

from ..._base.errors import Problem, Refusal, TalosError
from ..._clients.kubernetes import CONFIG_MAP, ApiError, Kubernetes
from .format import NAME, NAMESPACE, Record

ATTEMPTS = 50

Relabel = Callable[[Record], list[tuple[str, str]]]


class Records:
    def __init__(self, kubernetes: Kubernetes, before_write: Callable[[], None], relabel: Relabel) -> None:
        """Every reading is relabelled for the inventory as it is now, and the next write stores that."""
        self._kubernetes = kubernetes
        self._before_write = before_write
        self._relabel = relabel
        # Of the last reading: each key that has moved, with its new one.
        self.moves: list[tuple[str, str]] = []

    def read(self) -> Record | None:
        record = self.as_stored()
        if record is not None:
            self.moves = self._relabel(record)
        return record

    def as_stored(self) -> Record | None:
        """For a reader that has no inventory to relabel it by."""
        stored = self._kubernetes.get(CONFIG_MAP, NAME, NAMESPACE)
        return None if stored is None else Record.from_data(stored.get("data", {}))

    def create(self, record: Record) -> bool:
        """False if there is one already."""
        self._before_write()
        body = {"metadata": {"name": NAME, "namespace": NAMESPACE}, "data": record.to_data()}
        try:
            self._kubernetes.create(CONFIG_MAP, body)
        except ApiError as error:
            if error.status == 409:
                return False
            raise
        return True

    def update(self, change: Callable[[Record], None], annotations: Mapping[str, str | None] | None = None) -> bool:
        """Whether anything changed. `change` edits a fresh copy, runs again after a lost race, and may refuse."""
        for _ in range(ATTEMPTS):
            stored = self._kubernetes.get(CONFIG_MAP, NAME, NAMESPACE)
            if stored is None:
                raise Refusal(Problem(f"ConfigMap {NAMESPACE}/{NAME}", "the cluster has no record", "Run site.yml."))
            record = Record.from_data(stored.get("data", {}))
            data_before, notes_before = record.to_data(), stored["metadata"].get("annotations", {})
            self._relabel(record)
            change(record)
            notes = {key: value for key, value in {**notes_before, **(annotations or {})}.items() if value is not None}
            if (record.to_data(), notes) == (data_before, notes_before):
                return False
            self._before_write()
            metadata = {**stored["metadata"], "annotations": notes}
            try:
                self._kubernetes.replace(CONFIG_MAP, {**stored, "metadata": metadata, "data": record.to_data()})
                return True
            except ApiError as error:
                if error.status != 409:
                    raise
        raise TalosError(f"ConfigMap {NAMESPACE}/{NAME} keeps changing under this run")
