import gc
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils import _base
from ansible_collections.bronze.talos.plugins.plugin_utils import _libraries
from ansible_collections.bronze.talos.plugins.plugin_utils._quick_imports import quick_imports


def test_a_library_that_is_too_old_is_named_with_the_version_needed(monkeypatch):
    assert _libraries.outdated_library() is None
    old = {"urllib3": [SimpleNamespace(version="1.26.18")]}
    monkeypatch.setattr(_libraries.metadata, "distributions", lambda name: old.get(name, []))
    message = _libraries.library_message(_libraries.outdated_library())
    assert "Failed to import the required Python library (urllib3>=2, found 1.26.18)" in message


def test_quick_imports_keep_bytecode_and_leave_the_interpreter_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(_base, "__path__", [str(tmp_path)])
    (tmp_path / "sample.py").write_text("VALUE = 7\n")
    finders = list(sys.meta_path)
    with quick_imports():
        assert import_module(f"{_base.__name__}.sample").VALUE == 7
    with pytest.raises(ModuleNotFoundError), quick_imports():
        import_module(f"{_base.__name__}.absent")
    assert len(list(tmp_path.glob("__pycache__/sample.*.pyc"))) == 1
    assert (sys.meta_path, gc.isenabled()) == (finders, True)
