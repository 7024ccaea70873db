"""The IP family on which an exported Ceph cluster listens."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import dig, nest
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._presets.rook.preset import IP_FAMILY
from support.in_process import run_module
from support.offline import PaperCluster
from support.preset_inputs import DISK

IPV4, IPV6 = "10.96.0.0/12", "fd00:20::/112"


@pytest.fixture
def paper(tmp_path):
    project = PaperCluster(tmp_path, talos_gitops="argocd")
    project.set("w1", talos_storage_preset="rook-ceph", **DISK)
    return project


@pytest.mark.parametrize(("services", "is_ipv6"), [([IPV6], True), ([IPV6, IPV4], True), ([IPV4, IPV6], False)])
def test_a_new_ceph_follows_the_first_service_subnet(paper, services, is_ipv6):
    paper.write("group_patches/all/subnets.yaml", f"cluster: {{network: {{serviceSubnets: {services}}}}}")
    run_module(paper.directory, "gitops", options={"step": "export", "offline": True})
    (exported,) = paper.directory.rglob("gitops/rook-ceph-cluster.yaml")
    assert ("ipFamily: IPv6" in exported.read_text()) is is_ipv6


@pytest.mark.parametrize(
    ("running", "stated", "expected"), [({}, None, None), ({"ipFamily": "IPv6"}, None, "IPv6"), (None, "IPv4", "IPv4")]
)
def test_a_running_ceph_and_the_users_value_come_first(paper, running, stated, expected):
    cluster = paper.context(talos_rook_cluster_values=nest(IP_FAMILY, stated) if stated else {}).session.cluster
    live = {} if running is None else {"rook-ceph": {"spec": {"network": running}}}
    api = SimpleNamespace(
        get=lambda _kind, name, _namespace: live.get(name), request=lambda *_: {"gitVersion": "v1.34.3"}
    )
    assert dig(PRESETS.releases(cluster, api, lambda: 6)[-1].values, *IP_FAMILY) == expected
