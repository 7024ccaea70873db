"""A Git checkout of a user's project, with the real git."""

import os
import subprocess
from pathlib import Path

ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
AUTHOR = ("-c", "user.name=test", "-c", "user.email=test@example.com")


def git(folder, *arguments):
    done = subprocess.run(["git", *AUTHOR, *arguments], cwd=folder, env=ENVIRONMENT, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode(errors="replace")


def committable(folder):
    """The files under this folder that `git add -A` would stage, apart from Git's own."""
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    return {name for name in listed if name and not name.endswith((".gitignore", ".gitattributes"))}


class Checkout:
    def __init__(self, directory):
        self.directory = Path(directory)

    @classmethod
    def init(cls, directory):
        """The lab's own files, and the test's home and temporary folders, are no part of the project."""
        checkout = cls(directory)
        checkout.git("init", "--initial-branch=main")
        (checkout.directory / ".git" / "info" / "exclude").write_text("/lab/\n/home/\n/tmp/\n/run-*/\n/run.pid\n")
        return checkout

    def git(self, *arguments):
        return git(self.directory, *arguments)

    def commit_all(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Everything")

    def clone(self, directory):
        self.git("clone", ".", directory)
        return Checkout(directory)

    def every_object(self):
        """The content of all that was ever committed, staged or stashed."""
        return self.git("cat-file", "--batch-all-objects", "--batch")
