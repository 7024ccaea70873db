"""helm, for rendering only."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._base import yaml_text
from .._base.errors import TalosError
from .._base.versions import Version
from .._base.yaml_text import Document
from .program import Piped, Program

INSTALL_HINT = "Install Helm 3 or 4 on the machine that runs Ansible."


class ChartRejected(TalosError):
    """The message is helm's own."""


class Helm:
    def __init__(self, environment: Mapping[str, str]) -> None:
        # With KUBECONFIG set, it never reads ~/.kube.
        self.program = Program("helm", INSTALL_HINT, {**environment, "KUBECONFIG": os.devnull})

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

    def _run(self, arguments: Sequence[str | Piped]) -> str:
        output = self.program.run(arguments, timeout=180)
        if output.code:
            error_text = output.stderr.partition("Error: ")[2] or output.stderr
            raise ChartRejected(error_text.partition("\n\nUse --debug")[0].strip())
        return output.stdout
