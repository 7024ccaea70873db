"""The folder of one run. Each of the scenario's commands is a process of its own, so their state is kept here."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from conformance.errors import Failure

Model = TypeVar("Model", bound=BaseModel)


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.cluster = self.root / "cluster"
        self.lab = self.root / "site"
        self.programs = self.root / "bin"
        self.collections = self.root / "collections"
        self.state = self.root / "state"
        self.log_file = self.root / "run.log"
        self.report = self.root / "report.md"

    def create(self) -> None:
        if self.root.exists() and (not self.root.is_dir() or any(self.root.iterdir())):
            raise Failure(f"OUT: {self.root} is not an empty folder. It may hold a cluster's secrets, so name another.")
        self.state.mkdir(parents=True)
        self.root.chmod(0o700)
        self.programs.mkdir()
        self.log_file.touch()

    def save(self, value: BaseModel) -> None:
        draft = self._file(type(value)).with_suffix(".new")
        draft.write_text(value.model_dump_json(indent=1))
        draft.replace(self._file(type(value)))

    def has(self, kind: type[BaseModel]) -> bool:
        return self._file(kind).exists()

    def load(self, kind: type[Model]) -> Model:
        if not self.has(kind):
            raise Failure(f"{self.root} is not the folder of a run that got this far: {self._file(kind)} is missing.")
        return kind.model_validate_json(self._file(kind).read_text())

    def log(self, line: str) -> None:
        with self.log_file.open("a") as log:
            log.write(f"{datetime.now(UTC):%H:%M:%S} {line}\n")

    def _file(self, kind: type[BaseModel]) -> Path:
        return self.state / f"{kind.__name__.lower()}.json"
