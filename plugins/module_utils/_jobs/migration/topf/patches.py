"""topf's patch folders. A template stays one if the inventory can give it all that it needs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...._base.errors import Problem, collecting
from ...._config.paths import leaves
from ..drafts.draft import file_stem
from ..drafts.go_yaml import respelt_text
from ..drafts.layout import Level, Piece
from ..drafts.sources import Sources
from .templates import Templates
from .translation import Untranslatable

PATCH_NAME = re.compile(r"\.ya?ml")
VALS_REFERENCE = re.compile(r"ref\+[a-zA-Z0-9]+://")


def has_vals_references(data: object) -> bool:
    return any(VALS_REFERENCE.match(str(value)) for _, value in leaves(data))


def patch_files(folder: Path) -> Iterator[Path]:
    """Yield the files in topf's order, following links. topf takes any name with `.yaml` in it."""
    if not folder.is_dir():
        return
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            yield from patch_files(path)
        # macOS keeps a file's attributes in `._NAME` on some volumes and in archives.
        elif PATCH_NAME.search(path.resolve().name) and not path.name.startswith("._"):
            yield path


@dataclass
class Patches:
    root: Path
    sources: Sources
    templates: Templates
    # The topf.yaml, if some of its data is encrypted.
    encrypted_data: Path | None
    problems: list[Problem] = field(default_factory=list)
    leftovers: list[Problem] = field(default_factory=list)
    # The templates that had to be rendered for each host.
    expanded: list[str] = field(default_factory=list)

    def of_folder(self, folder: str, level: Level, hosts: Sequence[str]) -> Iterator[tuple[str, Piece]]:
        if not hosts:
            return
        for path in patch_files(self.root / folder):
            source = str(path.relative_to(self.root))
            with collecting(self.problems):
                convert = self._template if path.suffix == ".tpl" else self._plain
                yield from ((host, piece) for host, piece in convert(path, source, level, hosts) if _counts(piece))

    def unused_folders(self, used: Iterable[str]) -> Iterator[Problem]:
        """Yield the folders of a role or a host that no node has, such as one from a nodes provider."""
        folders = {self.root / "worker", *self.root.glob("node/*")} - {self.root / name for name in used}
        for folder in sorted(folders):
            if any(patch_files(folder)):
                cause = "no node in topf.yaml gets these patches, so they are not carried over"
                yield Problem(f"{folder.relative_to(self.root)}/", cause, "Copy them when you add such a host.")

    def _plain(self, path: Path, source: str, level: Level, hosts: Sequence[str]) -> Iterator[tuple[str, Piece]]:
        file = self.sources.read(path)
        piece = Piece(source, level, f"{file_stem(path)}.yaml", respelt_text(file.text, source))
        if file.ciphertext:
            self.sources.taint(piece.text, path)
        if has_vals_references([patch.data for patch in piece.patches]):
            cause = "it holds a reference for vals, so it is not carried over"
            self.leftovers.append(Problem(source, cause, "Write it as a .j2 patch with a lookup."))
        else:
            yield from ((host, piece) for host in hosts)

    def _template(self, path: Path, source: str, level: Level, hosts: Sequence[str]) -> Iterator[tuple[str, Piece]]:
        try:
            jinja = self.templates.translate(self.sources.read_plain(path, "topf"))
            raw = {host: self.templates.as_topf(jinja, host, source) for host in hosts}
        except Untranslatable as what:
            cause = f"its template holds {what}, which the import cannot translate, so it is not carried over"
            self.leftovers.append(Problem(source, cause, "Write it as a .j2 patch."))
            return
        texts = {host: respelt_text(text, source) for host, text in raw.items()}
        if all(self.templates.is_same_in_ansible(jinja, host, text) for host, text in texts.items()):
            piece = Piece(source, level, f"{file_stem(path)}.yaml.j2", jinja, results=tuple(texts.items()))
            yield from ((host, piece) for host in hosts)
            return
        self.expanded.append(source)
        for host, text in texts.items():
            # It may have changed a secret beyond recognition.
            if self.encrypted_data and not self.templates.is_same_in_ansible(jinja, host, raw[host]):
                self.sources.taint(text, self.encrypted_data)
            yield host, Piece(source, level, f"{file_stem(path)}.yaml", text)


def _counts(piece: Piece) -> bool:
    """A template that gives nothing today may do so for another host, or in another environment."""
    return bool(piece.results or piece.patches)
