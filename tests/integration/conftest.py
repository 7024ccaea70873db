def pytest_collection_modifyitems(items):
    """A file runs on one worker, so a long one that began last would keep the others idle."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
