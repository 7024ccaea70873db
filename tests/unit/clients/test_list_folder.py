from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi


@pytest.mark.parametrize(
    "printed",
    [
        ".\nmy data\nNAME\n",
        ".\nmy data\nNAME\nNODE   NAME\n",
        "NODE        NAME\n192.0.2.1   .\n192.0.2.1   my data\n192.0.2.1   NAME\n",
    ],
)
def test_names_come_whole_from_each_layout_of_talosctl(printed):
    talos = SimpleNamespace(call=lambda *_: SimpleNamespace(stdout=printed))
    assert TalosApi.list_folder(talos, "192.0.2.1", "/var") == ["my data", "NAME"]
