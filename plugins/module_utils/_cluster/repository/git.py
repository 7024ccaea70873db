"""What Git would do with a file. Without Git, or outside a repository, it tracks and ignores nothing."""

from collections.abc import Mapping
from pathlib import Path

from ..._clients.program import Output, Program

# A Git hook sets these for its own repository and working directory.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class Git:
    def __init__(self, environment: Mapping[str, str]) -> None:
        own = {name: value for name, value in environment.items() if name not in HOOK_VARIABLES}
        self._program = Program("git", "Install Git.", own)

    def is_in_repository(self, path: Path) -> bool:
        return self._ask(path.parent, "rev-parse", "--is-inside-work-tree").stdout.strip() == "true"

    def path_in_repository(self, folder: Path) -> str | None:
        """Return the folder's path from the top of its checkout, if it is in one."""
        return self._ask(folder, "rev-parse", "--show-prefix").stdout.rstrip("/\n") or None

    def tracked_in(self, folder: Path) -> set[str]:
        """Return the tracked paths, relative to the folder."""
        return set(self._ask(folder, "ls-files", "-z").stdout.split("\0")) - {""}

    def has_unpushed_edits(self, folder: Path) -> bool:
        """Whether a file that the upstream branch has in this folder differs here. Without one, HEAD stands in."""
        has_upstream = self._ask(folder, "rev-parse", "--verify", "--quiet", "@{upstream}").code == 0
        base = "@{upstream}" if has_upstream else "HEAD"
        return self._ask(folder, "diff", "--quiet", "--no-renames", "--diff-filter=MD", base, "--", ".").code == 1

    def is_ignored(self, path: Path) -> bool:
        """Whether a rule matches the path, tracked or not. The file need not exist."""
        return self._ask(path.parent, "check-ignore", "--quiet", "--no-index", "--", f"./{path.name}").code == 0

    def is_encrypted_on_commit(self, path: Path) -> bool:
        """Whether a filter such as git-crypt, transcrypt or git-agecrypt encrypts the file."""
        answer = self._ask(path.parent, "check-attr", "filter", "--", path.name).stdout
        return "crypt" in answer.rpartition(": filter: ")[2]

    def _ask(self, folder: Path, *arguments: str) -> Output:
        if not (self._program.is_installed and folder.is_dir()):
            return Output(1, "", "")
        return self._program.run(arguments, folder=folder)
