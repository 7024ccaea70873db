from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.plan import NodePlan, _change_problems
from ansible_collections.bronze.talos.plugins.module_utils._config.render import ClusterInputs, NodeInputs
from support.offline import PaperCluster


@pytest.mark.parametrize(("name", "is_refused"), [("installer-image.yaml", True), ("own-image.yaml", False)])
def test_a_reinstall_does_not_take_the_image_from_before_the_adoption(tmp_path, name, is_refused):
    cluster = PaperCluster(tmp_path)
    cluster.write(f"host_patches/w1/{name}", "machine: {install: {image: 'registry.example/installer:v1.11.0'}}")
    session = cluster.context().session
    node, inputs = session.cluster.node("w1"), ClusterInputs("enabled", session.settings.kubernetes_version)
    rendered = session.renderer.render(inputs, {node: NodeInputs()}, [])[node]
    plan = NodePlan(node, SimpleNamespace(config=None, kept_disk=None), rendered, [])
    assert [each.subject for each in _change_problems(session, plan, subnet_use=None)] == (
        [f"host_patches/w1/{name}"] if is_refused else []
    )
