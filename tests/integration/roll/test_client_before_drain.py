import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.migration import host_variables
from support.rolling import BARE, running_cluster


def test_an_upgrade_whose_client_cannot_be_had_is_refused_before_any_write(tmp_path, monkeypatch):
    monkeypatch.delenv("BRONZE_NEWER_CLIENTS")
    variables = {**BARE, "talos_config_contract": "v1.12"}
    machines = {"controlplanes": 1, "workers": 1, "no_storage": True, "talos_version": "v1.13.7"}
    with running_cluster(tmp_path, variables, **machines) as cluster:
        empty = host_variables(tmp_path)["w1"]["talos_talosctl_repo"] + "/empty"
        cluster.project.set("w1", talos_version="v1.13.9")
        with pytest.raises(Refusal, match=rf"w1: .*installing Talos v1.13.9 needs talosctl v1.13.7 .* get {empty}/"):
            cluster.module("talos_operation name=upgrade", talos_talosctl_repo=empty)
        assert (cluster.new_writes(), cluster.cordoned()) == ([], set())
