"""talosctl's offline work: generating, patching and validating."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from .._base.errors import TalosError
from .._base.versions import RELEASE, Minor, Version
from .._talos.bundle import Bundle
from .._talos.empty_lists import with_empty_lists
from .program import Output, Piped, Program

INSTALL_HINT = "It must be an executable talosctl for this system and processor."

# Most of a call is talosctl's start, which takes a quarter less on one thread and without collecting garbage.
QUICK_START = {"GOMAXPROCS": "1", "GOGC": "off", "GOMEMLIMIT": "200MiB"}


class ConfigRejected(TalosError):
    """The message is talosctl's own, and may quote values from the config."""


class Talosctl:
    def __init__(
        self,
        environment: Mapping[str, str],
        file: Path | None = None,
        version: Version | None = None,
        talos: Minor | None = None,
    ) -> None:
        """`file` is the first on PATH by default. It writes configs for `talos`, or else for its own version."""
        self._version, self._talos = version, talos
        # A proxy is for the factory and the charts: nodes are probed directly, and talosctl must go the same way.
        direct = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
        # With TALOSCONFIG set, it never reads ~/.talos.
        own = {**QUICK_START, **direct, "TALOSCONFIG": os.devnull}
        self.program = Program("talosctl", INSTALL_HINT, own, str(file) if file else None)

    @cached_property
    def version(self) -> Version:
        if self._version:
            return self._version
        output = self.program.run(["version", "--client", "--short"])
        if output.code or not (match := RELEASE.search(output.stdout)):
            raise TalosError(f"{self.program.path} does not say its version")
        return Version.parse(match[0])

    def generate_secrets(self, contract: Minor) -> str:
        return self._run(["gen", "secrets", "--talos-version", str(contract), "--output-file", "-"]).stdout

    def generate_config(
        self, *, name: str, endpoint: str, role: str, bundle: Bundle, contract: Minor, kubernetes: Version
    ) -> str:
        """Generate a config without install disk and image, so that it serves every node of the role."""
        arguments: list[str | Piped] = [
            *("gen", "config", name, endpoint),
            *("--with-secrets", Piped(bundle.text)),
            *("--talos-version", str(contract), "--kubernetes-version", kubernetes.bare),
            *("--install-disk=", "--install-image=", "--with-docs=false", "--with-examples=false"),
            *("--output-types", role, "--output", "-"),
        ]
        return self._run(arguments).stdout

    def patch(self, config: str, patches: Sequence[str]) -> str:
        """With no patches, this gives the config in talosctl's own encoding."""
        arguments: list[str | Piped] = ["machineconfig", "patch", Piped(config)]
        for patch in patches or ["machine: {}"]:
            arguments += ["--patch", Piped(patch, prefix="@")]
        # It prints a newline of its own, which a block of text at the very end would swallow.
        result = self._run(arguments).stdout.removesuffix("\n")
        return with_empty_lists(result, [config, *patches], self._talos or self.version.series)

    def validation_errors(self, config: str) -> list[str]:
        output = self.program.run(["validate", "--mode", "metal", "--config", Piped(config)])
        if output.code == 0:
            return []
        listed = re.findall(r"^\s*\* (.+)$", output.stderr, re.MULTILINE)
        return [line for line in listed if not re.search(r"\d+ errors? occurred:$", line)] or [_error_text(output)]

    def _run(self, arguments: Sequence[str | Piped]) -> Output:
        output = self.program.run(arguments)
        if output.code:
            raise ConfigRejected(_error_text(output))
        return output


def _error_text(output: Output) -> str:
    if panic := re.search(r"^panic: (.*)$", output.stderr, re.MULTILINE):
        return f"talosctl crashed on it ({panic[1]})"
    return output.stderr.replace("generating PKI and tokens\n", "").partition("\nUsage:")[0].strip()
