"""`validate` refuses what talosctl accepts and a cluster does not survive, and accepts what Talos takes."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import dig, nest
from ansible_collections.bronze.talos.plugins.module_utils._talos.forms import DELETE, REPLACED_SECTIONS, document
from support.firewalls import ANYWHERE, BLOCK, recommended, rule
from support.in_process import run_module
from support.lab import needs_talosctl
from support.offline import PaperCluster

pytestmark = pytest.mark.usefixtures("offline_memo")

ALL, CONTROLPLANES, WORKERS = (
    f"group_patches/{group}/own.yaml" for group in ("all", "talos_controlplane", "talos_worker")
)
MOUNT = {"destination": "/var/a", "type": "bind", "source": "/var/a", "options": ["bind"]}


def write(project, name, *documents):
    project.write(name, "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in documents))


def refusals(project, **variables):
    with pytest.raises(Refusal) as refusal:
        run_module(project.directory, "talos_validate", **variables)
    return list(map(str, refusal.value.problems))


@pytest.fixture
def paper(tmp_path):
    return PaperCluster(tmp_path)


@pytest.fixture
def newest(tmp_path):
    return PaperCluster(tmp_path, talos_version="v1.14.0", talos_config_contract="v1.14")


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ("network: {podSubnets: [10.244.0.0/16, 10.245.0.0/16]}", "podSubnets: the kube-controller-manager would get"),
        ("network: {serviceSubnets: [10.96.0.0/16, 10.97.0.0/16]}", "serviceSubnets: the kube-apiserver would get"),
        ("network: {podSubnets: [10.244.0.0/23]}", "has room for 2 of the inventory's nodes"),
        ("network: {serviceSubnets: [10.96.0.0/29]}", "has no tenth address"),
        ("network: {podSubnets: [10.244.0.0]}", "'10.244.0.0' is not a subnet"),
        ("controllerManager: {extraArgs: {cluster-cidr: 10.96.0.0/16}}", "cluster-cidr 10.96.0.0/16 overlaps"),
    ],
)
def test_bad_subnets_are_refused_with_their_file(paper, cluster, words):
    write(paper, CONTROLPLANES, f"cluster: {{{cluster}}}")
    assert any(each.startswith(f"cp1: {CONTROLPLANES}: ") and words in each for each in refusals(paper))


def test_the_old_mask_flag_is_refused_once_the_inventory_asks_for_talos_1_14(paper):
    write(paper, CONTROLPLANES, "cluster: {controllerManager: {extraArgs: {node-cidr-mask-size: '25'}}}")
    run_module(paper.directory, "talos_validate")
    (problem,) = refusals(paper, talos_version="v1.14.0")
    assert problem.startswith(f"cp1: {CONTROLPLANES}: node-cidr-mask-size: ")
    assert problem.endswith("Replace it with node-cidr-mask-size-ipv4.")


def test_the_playbook_names_each_port_that_a_firewall_closes(paper):
    paper.add_host("talos_controlplane", "cp2", ansible_host="192.0.2.12")
    write(paper, ALL, BLOCK, rule("apis", [6443, 50000], *ANYWHERE))
    paper.fail("validate").says(
        f"cp1, cp2: {ALL}: the firewall: it closes 2380/tcp (etcd's peers) to the other nodes",
        f"cp1, cp2, w1, w2: {ALL}: the firewall: it closes 4789/udp (Flannel)",
        "2379/tcp",
        "10250/tcp",
        "50001/tcp",
    )

    write(paper, ALL)
    write(paper, CONTROLPLANES, *recommended("controlplane", ["192.0.2.11", "192.0.2.12"]))
    write(paper, WORKERS, *recommended("worker", []))
    warnings = []
    run_module(paper.directory, "talos_validate", warnings=warnings)
    assert warnings == []


def test_wake_on_lan_can_be_turned_off(paper):
    write(paper, ALL, document("EthernetConfig", name="eno1", wakeOnLan=[]), {"machine": {"install": {"wipe": DELETE}}})
    assert paper.render().documents["EthernetConfig/eno1"]["wakeOnLan"] == []


@needs_talosctl(14)
class TestContract14:
    def test_documents_that_the_api_server_needs_cannot_be_deleted(self, newest):
        authorizers = (document("KubeAuthorizerConfig", name=name, **DELETE) for name in ("node", "rbac"))
        write(newest, CONTROLPLANES, document("KubeAuthenticationConfig", **DELETE), *authorizers)
        assert [each.split(": ")[:3] for each in refusals(newest)] == [
            ["cp1", CONTROLPLANES, name]
            for name in ("KubeAuthenticationConfig", "KubeAuthorizerConfig/node", "KubeAuthorizerConfig/rbac")
        ]

    def test_the_search_domains_can_be_cleared(self, newest):
        write(newest, ALL, document("ResolverConfig", searchDomains={"domains": []}), {"debug": True})
        resolver = newest.render().documents["ResolverConfig"]
        assert resolver["searchDomains"] == {"domains": []}
        assert resolver["hostDNS"]["enabled"]

    def test_the_kubelets_section_may_replace_its_document(self, newest):
        write(newest, ALL, {"machine": {"kubelet": {"extraMounts": [MOUNT]}}}, document("KubeletConfig", **DELETE))
        config = newest.render(talos_kubelet_serving_certs=True, talos_node_taints={"a": "b:NoSchedule"})
        assert "KubeletConfig" not in config.documents
        assert config.main["machine"]["kubelet"] == {
            "image": "ghcr.io/siderolabs/kubelet:v1.34.3",
            "extraArgs": {"rotate-server-certificates": "true"},
            "extraMounts": [MOUNT],
            "extraConfig": {"registerWithTaints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]},
        }

    @pytest.mark.extended
    @pytest.mark.parametrize("section", REPLACED_SECTIONS)
    def test_a_section_is_refused_only_beside_its_document(self, newest, section):
        kind, value = REPLACED_SECTIONS[section], SAMPLES[section]
        write(newest, CONTROLPLANES, nest(section.split("."), value))
        assert any(
            f"{CONTROLPLANES}: Talos does not take {section} beside a {kind}" in each for each in refusals(newest)
        )

        deletions = [document(**each, **DELETE) for each in ALSO_DELETED.get(section, [])]
        own = {"name": "default"} if kind == "DiscoveryServiceConfig" else {}
        write(newest, CONTROLPLANES, nest(section.split("."), value), document(kind, **own, **DELETE), *deletions)
        config = newest.render("cp1")
        assert dig(config.main, *section.split(".")) is not None
        assert set(map(str, config.kubernetes_versions.values())) == {"v1.34.3"}
        assert len(config.kubernetes_versions) == 5
        assert config.installer


SAMPLES = {
    "machine.install": {"wipe": False},
    "machine.kubelet.nodeIP": {"validSubnets": ["192.0.2.0/24"]},
    "machine.kubelet": {"extraMounts": [MOUNT]},
    "machine.nodeLabels": {"a": "b"},
    "machine.nodeAnnotations": {"a": "b"},
    "machine.nodeTaints": {"a": "b:NoSchedule"},
    "machine.features.kubePrism": {"enabled": True, "port": 7445},
    "machine.features.hostDNS": {"enabled": True},
    "cluster.allowSchedulingOnControlPlanes": True,
    "cluster.network.cni": {"name": "flannel"},
    "cluster.network": {"dnsDomain": "cluster.local"},
    "cluster.proxy": {"mode": "nftables"},
    "cluster.apiServer": {"certSANs": ["api.example"]},
    "cluster.controllerManager": {"extraArgs": {"v": "2"}},
    "cluster.scheduler": {"extraArgs": {"v": "2"}},
    "cluster.coreDNS": {"disabled": True},
    "cluster.discovery": {"enabled": False},
}
# The other documents with which Talos does not take the section.
ALSO_DELETED = {
    "machine.kubelet.nodeIP": [{"kind": "KubeletConfig"}],
    "cluster.network.cni": [{"kind": "KubeNetworkConfig"}],
    "cluster.network": [{"kind": "KubeFlannelCNIConfig"}],
}
