import pytest


def pytest_collection_modifyitems(items):
    """A file runs on one worker, so a long one that began last would keep the others idle."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.fixture
def offline_memo(monkeypatch):
    """Each distinct offline call of talosctl or helm runs once in a session, as it does for a lab in memory."""
    # A conftest is read before Ansible's collection loader is set up, so it must not import the collection yet.
    from support.memory.offline import Program, remembering_run

    monkeypatch.setattr(Program, "run", remembering_run())
