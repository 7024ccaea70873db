import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config.required import missing_document_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig, document_id

KINDS = """
    KubeClusterConfig KubeNetworkConfig KubeAPIServerCAConfig KubeAggregatorCAConfig KubeServiceAccountConfig
    KubeAuthenticationConfig
""".split()
NODE, RBAC = "KubeAuthorizerConfig/node", "KubeAuthorizerConfig/rbac"
SECTIONS = {key: {} for key in ("controlPlane", "ca", "aggregatorCA", "serviceAccount")}


def authorizer(kind):
    return {"kind": "KubeAuthorizerConfig", "name": kind.lower(), "type": kind}


def missing(deleted, *added, role="controlplane"):
    generated = [{"kind": kind} for kind in (*KINDS, "KubeAPIServerConfig")] + [authorizer("Node"), authorizer("RBAC")]
    documents = [{"machine": {"type": role}}, *(each for each in generated if document_id(each) not in deleted), *added]
    found = missing_document_problems(MachineConfig(yaml.safe_dump_all(documents)), Minor(1, 14))
    return [problem.subject for _, problem in found]


@pytest.mark.parametrize("deleted", [[], *([each] for each in (*KINDS, NODE, RBAC)), [NODE, RBAC]])
def test_each_missing_document_is_named(deleted):
    assert missing(deleted) == deleted


def test_a_worker_needs_only_its_own():
    assert missing([*KINDS, "KubeAPIServerConfig", NODE, RBAC], role="worker") != []
    assert missing([*KINDS[3:], "KubeAPIServerConfig", NODE, RBAC], role="worker") == []


@pytest.mark.parametrize(
    ("deleted", "added"),
    [
        ([NODE, RBAC], {"kind": "KubeAPIServerConfig", "extraArgs": {"authorization-mode": "RBAC"}}),
        ([RBAC], authorizer("Webhook")),
        ([RBAC], {**authorizer("RBAC"), "name": "own"}),
        (["KubeNetworkConfig"], {"machine": {"type": "controlplane"}, "cluster": {"network": {}}}),
        (["KubeAPIServerConfig", "KubeAuthenticationConfig", NODE, RBAC], {"machine": {"type": "controlplane"}}),
    ],
)
def test_what_talos_takes_in_a_documents_place_is_accepted(deleted, added):
    assert missing(deleted, added) == []


def test_only_the_newest_talos_has_no_default_for_a_deleted_network_section():
    config = MachineConfig(yaml.safe_dump({"machine": {"type": "controlplane"}, "cluster": SECTIONS}))
    assert not list(missing_document_problems(config, Minor(1, 13)))
    assert [problem.subject for _, problem in missing_document_problems(config, Minor(1, 14))] == ["cluster.network"]
