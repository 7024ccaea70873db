"""Importing the collection, which is most of what a short run takes, as fast as any other Python package."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

LIBRARY = f"{__name__.rpartition('.plugin_utils.')[0]}.module_utils."


class _PlainFiles(MetaPathFinder):
    """Ansible's loader compiles each file anew in every run. Python's own keeps the bytecode, where it may write."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(LIBRARY) or not path:
            return None
        source = Path(path[0], f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, source) if source.is_file() else None


@contextmanager
def quick_imports() -> Iterator[None]:
    """What is imported lives as long as the run, so the cycle collector need not look at it, here or in any fork."""
    finder, was_collecting = _PlainFiles(), gc.isenabled()
    sys.meta_path.insert(0, finder)
    gc.disable()
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        gc.freeze()
        if was_collecting:
            gc.enable()
