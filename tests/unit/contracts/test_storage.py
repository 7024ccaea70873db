"""What every storage preset must do."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.export import exported_files
from ansible_collections.bronze.talos.plugins.module_utils._config.render import ClusterInputs, NodeInputs
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.offline import PaperCluster
from support.preset_inputs import STORAGES

pytestmark = pytest.mark.parametrize("name", PRESETS.storages)


def paper_with(directory, name):
    paper = PaperCluster(directory)
    paper.set("w1", talos_storage_preset=name, **STORAGES[name])
    return paper


def test_a_node_with_it_gets_a_valid_config_and_its_extensions_and_the_others_nothing(tmp_path, name):
    session = paper_with(tmp_path, name).context().session
    nodes, problems = list(map(session.cluster.node, ("w1", "w2"))), []
    inputs = ClusterInputs("enabled", session.settings.kubernetes_version)
    own, other = map(session.renderer.render(inputs, dict.fromkeys(nodes, NodeInputs()), problems).get, nodes)

    assert problems == []
    assert set(own.image.to_register.extensions) == set(PRESETS.storages[name].extensions)
    assert not other.image.to_register.extensions
    assert not any(patch.origin.source == "talos_storage_preset" for patch in other.patches)


def test_it_exports_nothing_for_a_cluster_that_does_not_use_it(tmp_path, name):
    assert not list(PRESETS.storages[name].releases(PaperCluster(tmp_path).context().session.cluster))


def test_what_it_exports_may_go_to_git(tmp_path, name):
    session = paper_with(tmp_path, name).context().session
    releases = list(PRESETS.storages[name].releases(session.cluster))
    assert set(exported_files(session.gitops.documents(releases), session.redactor, bool)) == {
        f"{each.name}.yaml" for each in releases
    }


def test_it_asks_no_cluster_about_no_nodes(name):
    assert not list(PRESETS.storages[name].live_problems(None, {}))
