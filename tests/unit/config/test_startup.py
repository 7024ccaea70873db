import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.startup import startup_problems
from ansible_collections.bronze.talos.plugins.module_utils._model.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.module_utils._model.versions import Minor


@pytest.mark.parametrize(
    ("text", "refused_on"),
    [
        ("cluster: {apiServer: {extraArgs: {tls-min-version: VersionTLS12}}}", [14]),
        ("kind: KubeAPIServerConfig\nextraArgs: {tls-min-version: VersionTLS12}", [14]),
        ("cluster: {scheduler: {extraArgs: {tls-min-version: VersionTLS12}}}", []),
        ("cluster: {controllerManager: {extraArgs: {root-ca-file: a}}}", [13, 14]),
        ("cluster: {etcd: {image: 'gcr.io/etcd-development/etcd:v3.5.21'}}", [14]),
        ("cluster: {etcd: {image: 'registry.k8s.io/etcd:3.5.21-0'}}", [14]),
        ("cluster: {etcd: {image: 'registry.k8s.io/etcd:v3.6.8'}}", []),
        ("machine: {type: worker}\ncluster: {apiServer: {extraArgs: {etcd-servers: a}}}", []),
    ],
)
def test_what_would_keep_a_component_from_starting_is_found(text, refused_on):
    assert [minor for minor in (13, 14) if list(startup_problems(MachineConfig(text), Minor(1, minor)))] == refused_on
