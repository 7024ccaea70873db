"""One cluster in memory and one in the real lab. Each test here runs against both, with the same assertions."""

import pytest


@pytest.fixture(scope="package", params=["memory", "real"])
def cluster(request, tmp_path_factory):
    # A conftest is read before Ansible's collection loader is set up, so it must not import the collection yet.
    from support.rolling import BARE, running_cluster

    options = {"controlplanes": 1, "workers": 1, "spare": 2, "no_storage": True, "in_memory": request.param == "memory"}
    with running_cluster(tmp_path_factory.mktemp(request.param), BARE, **options) as running:
        yield running
