"""A key of its own for a test, and the real sops."""

import subprocess
from pathlib import Path

import pyrage

from support.lab import BIN


class SopsKey:
    """It writes the `.sops.yaml` of a repository in this folder."""

    def __init__(self, directory, rule=""):
        self._directory, identity = Path(directory), pyrage.x25519.Identity.generate()
        self.environment = {"SOPS_AGE_KEY": str(identity)}
        self._recipient = str(identity.to_public())
        self._directory.mkdir(parents=True, exist_ok=True)
        (self._directory / ".sops.yaml").write_text(f"creation_rules: [{{age: {self._recipient}, {rule}}}]")

    def encrypt(self, path, text, *options):
        path = self._directory / path
        path.parent.mkdir(parents=True, exist_ok=True)
        arguments = ["--config=/dev/null", "--encrypt", "--age", self._recipient, *options, "--filename-override", path]
        path.write_text(self._run(*arguments, "/dev/stdin", text=text))
        return path

    def decrypt(self, path):
        return self._run("--decrypt", path)

    def _run(self, *arguments, text=None):
        command = [BIN / "sops", *arguments]
        return subprocess.run(
            command, input=text, env=self.environment, capture_output=True, text=True, check=True
        ).stdout


def files_with(directory, *secrets):
    paths = (path for path in Path(directory).rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(path.name for path in paths if any(secret.encode() in path.read_bytes() for secret in secrets))
