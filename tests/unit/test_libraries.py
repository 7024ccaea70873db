from types import SimpleNamespace

from ansible_collections.bronze.talos.plugins.plugin_utils import _libraries


def test_a_library_that_is_too_old_is_named_with_the_version_needed(monkeypatch):
    assert _libraries.outdated_library() is None
    old = {"urllib3": [SimpleNamespace(version="1.26.18")]}
    monkeypatch.setattr(_libraries.metadata, "distributions", lambda name: old.get(name, []))
    message = _libraries.library_message(_libraries.outdated_library())
    assert "Failed to import the required Python library (urllib3>=2, found 1.26.18)" in message
