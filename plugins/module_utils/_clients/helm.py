"""helm, for rendering only."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from .._base import yaml_text
from .._base.downloads import helm_download, this_platform
from .._base.errors import TalosError
from .._base.versions import Version
from .._base.yaml_text import Document
from .program import Piped, Program
from .program_store import ProgramStore

INSTALL_HINT = "It must be an executable Helm 3 or 4 for this system and processor."


class ChartRejected(TalosError):
    """The message is helm's own."""


class Helm:
    def __init__(self, environment: Mapping[str, str], store: ProgramStore, repository: str) -> None:
        # With KUBECONFIG set, it never reads ~/.kube.
        self._environment = {**environment, "KUBECONFIG": os.devnull}
        self._store, self._repository = store, repository

    @cached_property
    def program(self) -> Program:
        """Return the first helm on PATH, or else the pinned release from the cache or one download."""
        installed = self._program_in(None)
        if installed.is_installed:
            return installed
        return self._program_in(self._store.get(helm_download(self._repository, this_platform())))

    def template(
        self,
        archive: Path,
        *,
        release: str,
        namespace: str,
        values: Document,
        kubernetes: Version,
        options: Sequence[str] = (),
    ) -> list[Document]:
        """Return the objects in Helm's install order, without hooks. No cluster is contacted."""
        arguments: list[str | Piped] = [
            *("template", release, str(archive), "--namespace", namespace, "--no-hooks"),
            *("--kube-version", kubernetes.bare, "--values", Piped(json.dumps(values))),
            *options,
        ]
        return yaml_text.load_all(self._run(arguments))

    def version(self) -> Version:
        return Version.parse(self._run(["version", "--template", "{{.Version}}"]).partition("+")[0])

    def _program_in(self, file: Path | None) -> Program:
        return Program("helm", INSTALL_HINT, self._environment, str(file) if file else None)

    def _run(self, arguments: Sequence[str | Piped]) -> str:
        output = self.program.run(arguments, timeout=180)
        if output.code:
            error_text = output.stderr.partition("Error: ")[2] or output.stderr
            raise ChartRejected(error_text.partition("\n\nUse --debug")[0].strip())
        return output.stdout
