"""Where the other checkout has its copy of an inventory source."""

import os
from pathlib import Path


def counterpart(source: str, folder: Path) -> Path:
    """The folder stands for the working directory, so `../inventory.yml` is looked for beside the folder.

    A source outside the working directory that has no copy there belongs to both checkouts, and is returned itself.
    """
    own = Path(source).absolute()
    # The working directory has its links resolved. A source that is itself a link keeps its name.
    relative = Path(os.path.relpath(own.parent.resolve() / own.name))
    if own.is_relative_to(Path.cwd()) and os.pardir not in own.parts:
        relative = own.relative_to(Path.cwd())
    copy = Path(os.path.normpath(folder.resolve() / relative))
    if os.pardir in relative.parts and not copy.exists():
        return own
    return copy


def is_shared(source: str, folder: Path) -> bool:
    """Whether both checkouts read the very same source, so that a comparison cannot show how it has changed."""
    return Path(source).exists() and counterpart(source, folder).resolve() == Path(source).resolve()
