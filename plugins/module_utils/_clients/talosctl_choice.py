"""Choosing a talosctl for each node and job: from PATH, the cache, or one verified download."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from .._base import clock
from .._base.controller import Controller
from .._base.downloads import Download, talosctl_download, this_platform
from .._base.errors import Problem, Refusal, TalosError
from .._base.versions import Minor, Version
from .._inventory.variables.cluster import ProgramVariables
from .._talos import talosctl_fit
from .._talos.talosctl_fit import Need
from .program import Program, search_path
from .program_store import ProgramStore
from .talosctl import Talosctl

VARIABLE = "talos_talosctl"
UNSET_IT = f"Name another, or unset {VARIABLE} to have the right one found or downloaded."


@dataclass(frozen=True)
class Candidate:
    # For a client in the cache, the release that it is stored under.
    version: Version
    # None for a client in the cache, which is looked at only once it is chosen.
    file: Path | None


class Talosctls:
    """Every talosctl that a task can use. Nothing is downloaded for a job that a client at hand can do."""

    def __init__(self, settings: ProgramVariables, controller: Controller, store: ProgramStore) -> None:
        self.settings = settings
        self._controller = controller
        self._store = store
        self._lock = clock.current().lock()
        self._chosen: dict[Need, Talosctl] = {}
        self._clients: dict[tuple[Path, Minor], Talosctl] = {}

    def choose(self, need: Need) -> Talosctl:
        with self._lock:
            if need not in self._chosen:
                file = self._at_hand(need) or self._download(need)
                self._chosen[need] = self._client(file, need)
            return self._chosen[need]

    def for_calls(self, talos: Version | None = None) -> Talosctl:
        """Return a client for the API of a node. Without a version, the newest at hand is preferred."""
        return self.choose(talosctl_fit.to_call(talos))

    def for_secrets(self, talos: Version | None = None) -> Talosctl:
        return self.choose(talosctl_fit.to_generate_secrets(talos))

    def for_import(self, talos: Version | Minor) -> Talosctl:
        """Return a client that knows this version's contract. If none can be had, warn and return an older one."""
        release = talosctl_fit.release_for(talos)
        try:
            return self.choose(talosctl_fit.to_render(release.series, release))
        except Refusal as refusal:
            need = talosctl_fit.to_read_configs(release)
            if not (file := self._at_hand(need)):
                raise
            self._controller.warn(str(refusal))
            return self._client(file, need)

    def own_release(self, talos: Version) -> Talosctl:
        """Return the client whose verdict on a config is the node's own, for a config that another has rejected."""
        return self.choose(talosctl_fit.to_judge(talos))

    def _client(self, file: Path, need: Need) -> Talosctl:
        key = (file, need.release.series)
        if key not in self._clients:
            environment = self._controller.environment
            self._clients[key] = Talosctl(environment, file, self._version_of(file), need.release.series)
        return self._clients[key]

    def _at_hand(self, need: Need) -> Path | None:
        if isinstance(named := self.settings.talosctl, Path):
            return named if need.is_met_by(self._version_of_named(named)) else None
        candidates = []
        for candidate in self._candidates(need):
            # Nothing ranks higher, so the rest of PATH need not be asked.
            if candidate.file and candidate.version == need.release:
                return candidate.file
            if need.is_met_by(candidate.version):
                candidates.append(candidate)
        for candidate in sorted(candidates, key=lambda each: need.rank(each.version), reverse=True):
            version = candidate.version
            if file := candidate.file or self._store.cached(self._release(version), partial(self._flaw, version)):
                return file
        return None

    def _candidates(self, need: Need) -> Iterator[Candidate]:
        for file in self._on_path:
            with suppress(TalosError):
                yield Candidate(self._version_of(file), file)
        for version in self._store.versions(self._release(need.release)):
            yield Candidate(version, None)

    @cached_property
    def _on_path(self) -> list[Path]:
        """A version manager's shim goes by the name that it is called with, so links are not followed to run it."""
        by_target: dict[str, Path] = {}
        for folder in search_path(self._controller.environment):
            found = shutil.which("talosctl", path=folder)
            # People put `.` last on PATH so that a file in a checkout cannot stand in for an installed program.
            if found and (Path(folder).is_absolute() or not by_target):
                by_target.setdefault(os.path.realpath(found), Path(found).absolute())
        return list(by_target.values())

    def _download(self, need: Need) -> Path:
        if isinstance(named := self.settings.talosctl, Path):
            cause = f"{named} is talosctl {self._version_of_named(named)}, and {need}"
            raise Refusal(Problem(VARIABLE, cause, UNSET_IT))
        try:
            file = self._store.get(self._release(need.release), partial(self._flaw, need.release))
        except Refusal as refusal:
            [problem] = refusal.problems
            raise Refusal(Problem(problem.subject, f"{self._lack(need)}. {problem.cause}", problem.remedy)) from None
        # The new client may be a better choice for other jobs too, and the next task would choose it.
        self._chosen.clear()
        return file

    def _lack(self, need: Need) -> str:
        found = []
        for file in self._on_path:
            try:
                found.append(f"{file} is {self._version_of(file)}")
            except TalosError as error:
                found.append(str(error))
        return f"{need}, and {', and '.join(found) or 'PATH has none'}"

    def _release(self, version: Version) -> Download:
        return talosctl_download(self.settings.talosctl_repo, version, this_platform())

    def _flaw(self, release: Version, file: Path) -> str | None:
        try:
            version = self._version_of(file)
        except TalosError as error:
            return f"does not work ({error})"
        is_right = version.series == release.series and talosctl_fit.is_supported(version)
        return None if is_right else f"is talosctl {version}"

    def _version_of_named(self, file: Path) -> Version:
        try:
            return self._version_of(file)
        except TalosError as error:
            raise Refusal(Problem(VARIABLE, str(error), UNSET_IT)) from None

    def _version_of(self, file: Path) -> Version:
        """Each client is asked once in a run. No answer is kept for longer, since a shim's changes without its file."""
        try:
            status = file.stat()
        except OSError as error:
            raise TalosError(f"{file} cannot be read: {error.strerror}") from None
        identity = os.fsencode(f"{file} {status.st_ino} {status.st_size} {status.st_mtime_ns}")
        answer = self._controller.scratch / f"talosctl-{hashlib.sha256(identity).hexdigest()[:16]}"
        # Another fork may be writing the answer, which is complete once it has its newline.
        if answer.exists() and (line := answer.read_text()).endswith("\n"):
            return Version.parse(line)
        version = Talosctl(self._controller.environment, file).version
        answer.write_text(f"{version}\n")
        return version


class NodeClients:
    """The talosctl that calls each address."""

    def __init__(self, talosctls: Talosctls, versions: Mapping[str, Version] | None = None) -> None:
        """`versions` has the inventory's Talos version for each address."""
        self._talosctls = talosctls
        self._versions = versions or {}
        self._newest = max(self._versions.values(), default=None)
        self._older_in_maintenance: dict[str, Program] = {}

    def program(self, address: str, *, in_maintenance: bool = False) -> Program:
        if in_maintenance and address in self._older_in_maintenance:
            return self._older_in_maintenance[address]
        return self._talosctls.for_calls(self._versions.get(address, self._newest)).program

    def switch_to_older(self, address: str, failed: Program) -> Program | None:
        """Return the client for a machine that does not tell its version in maintenance mode, unless that failed."""
        older = self._talosctls.choose(talosctl_fit.to_read_older_in_maintenance(self._versions.get(address))).program
        if older.path == failed.path:
            return None
        self._older_in_maintenance[address] = older
        return older
