"""Work on the whole cluster that outlasts a run, such as a shutdown. Until it ends, no other job may write."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from ..._base.errors import Problem
from .store import Records

NOTE = "bronze.talos/errand"
ROTATION = "rotate"


class Errand(BaseModel, extra="allow"):
    job: str
    # What the other playbooks say.
    cause: str
    remedy: str
    # Whatever the job needs to go on. The record is no place for a secret.
    saved: dict[str, Any] = {}

    @property
    def problem(self) -> Problem:
        return Problem("the cluster", self.cause, self.remedy)


def read_errand(records: Records) -> Errand | None:
    return errand_in(records.notes())


def errand_in(annotations: Mapping[str, str]) -> Errand | None:
    text = annotations.get(NOTE)
    return Errand.model_validate_json(text) if text else None


def write_errand(records: Records, errand: Errand | None) -> bool:
    """None ends it."""
    return records.note(NOTE, errand.model_dump_json() if errand else None)
