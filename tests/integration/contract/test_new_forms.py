"""Patches and defaults in a later contract's form, as the real talosctl renders and validates them."""

import os
import stat
import subprocess
from base64 import b64encode
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._clients.files import write_new
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.contract import ContractMove
from ansible_collections.bronze.talos.plugins.module_utils._config import paths
from ansible_collections.bronze.talos.plugins.module_utils._config.contract.proof import (
    consequence,
    effective_differences,
)
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.offline_render import render_offline
from ansible_collections.bronze.talos.plugins.module_utils._operations.contract.drafts import draft_files
from ansible_collections.bronze.talos.plugins.module_utils._operations.contract.plan import MovePlan
from lab import programs
from support.lab import BIN, needs_talosctl
from support.offline import PaperCluster, bundle_text
from support.repository.git import committable, git
from support.repository.sops import SopsKey, files_with

pytestmark = pytest.mark.usefixtures("offline_memo")

TO_14 = needs_talosctl(14)
OTHER_KEY = b64encode(b"k" * 32).decode()
EVERYTHING = """
machine:
  install: {diskSelector: {model: "WD*", size: ">= 1TB"}, wipe: true}
  kubelet:
    extraArgs: {max-pods: 200}
    extraConfig: {shutdownGracePeriod: 30s}
    clusterDNS: [10.97.0.10]
    nodeIP: {validSubnets: [192.0.2.0/24]}
    registerWithFQDN: true
    defaultRuntimeSeccompProfileEnabled: false
    credentialProviderConfig: {apiVersion: kubelet.config.k8s.io/v1, kind: CredentialProviderConfig}
  nodeLabels: {example.com/rack: 1.10}
  nodeAnnotations: {example.com/owner: ops}
  network: {nameservers: [192.0.2.53], searchDomains: [example.com], disableSearchDomain: true}
  features: {kubePrism: {port: 7446}, hostDNS: {resolveMemberNames: true}}
  controlPlane: {scheduler: {disabled: true}}
  sysctls: {vm.swappiness: 1}
cluster:
  controlPlane: {localAPIServerPort: 6444}
  network: {dnsDomain: k8s.example, podSubnets: [10.200.0.0/16], serviceSubnets: [10.97.0.0/16]}
  discovery: {registries: {service: {endpoint: "https://discovery.example/"}}}
  coreDNS: {image: registry.example/coredns:v1.12.0}
  proxy: {mode: ipvs, extraArgs: {metrics-bind-address: "0.0.0.0:10249", ipvs-strict-arp: true, v: 2}}
  controllerManager: {extraArgs: {bind-address: 0.0.0.0}, env: {A: b}, resources: {requests: {cpu: 1}}}
  inlineManifests: [{name: Own_Name, contents: "apiVersion: v1\\nkind: Namespace\\nmetadata: {name: a}\\n"}]
  extraManifests: [https://manifests.example/a.yaml]
  apiServer:
    certSANs: [api.example]
    extraArgs:
      service-account-issuer: https://issuer.example
      oidc-issuer-url: https://login.example
      oidc-client-id: kubernetes
      oidc-groups-claim: groups
    auditPolicy: {apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}
    admissionControl: [{name: PodSecurity, configuration: {exemptions: {namespaces: [storage]}}}]
    authorizationConfig:
      - {type: Webhook, name: first, webhook: {timeout: 3s}}
      - {type: RBAC, name: roles}
"""
PATCHES = {
    "nothing": "",
    "everything": EVERYTHING,
    "switched off": """
        machine: {features: {kubePrism: {enabled: false}, hostDNS: {enabled: false, forwardKubeDNSToHost: false}}}
        cluster: {discovery: {enabled: false}, coreDNS: {disabled: true}, allowSchedulingOnControlPlanes: true}
    """,
    "deletions": """
        machine: {nodeLabels: {$patch: delete}, features: {kubePrism: {$patch: delete}, hostDNS: {$patch: delete}}}
        cluster: {discovery: {$patch: delete}, apiServer: {admissionControl: [{name: PodSecurity, $patch: delete}]}}
    """,
    "operations": """
        - {op: add, path: /machine/network/nameservers, value: [192.0.2.53]}
        - {op: add, path: /machine/network/extraHostEntries, value: [{ip: 192.0.2.9, aliases: [a]}]}
        - {op: add, path: /machine/sysctls, value: {vm.swappiness: "1"}}
        - {op: add, path: /machine/kubelet/extraArgs, value: {v: "2"}}
        - {op: add, path: /cluster/network/dnsDomain, value: k8s.example}
        - {op: remove, path: /machine/features/hostDNS/forwardKubeDNSToHost}
    """,
    "a CNI by its URL": "cluster: {network: {cni: {name: custom, urls: [https://cni.example/a.yaml]}}}",
    "no trailing slash": "cluster: {discovery: {registries: {service: {endpoint: 'http://discovery.example:3000'}}}}",
    "a second key": f"cluster: {{aescbcEncryptionSecret: {OTHER_KEY}}}",
}


class Moving(PaperCluster):
    """Its nodes run what the older contract renders."""

    def __init__(self, directory, source, target, **variables):
        super().__init__(directory, talos_version=f"v1.{target}.0", talos_config_contract=f"v1.{source}", **variables)
        self.move, self.secrets = ContractMove(Minor(1, source), Minor(1, target), True), {}
        self.talosctl_path = programs.own_talosctl(target) if target > 12 else BIN / "talosctl"

    def session(self, contract):
        context = self.context(talos_config_contract=str(contract))
        context.controller.environment |= self.secrets
        return context.session

    def configs(self, contract):
        session = self.session(contract)
        return {node.name: each.config for node, each in render_offline(session, session.cluster.nodes).configs.items()}

    def write_drafts(self):
        """Gives the new files' names."""
        self.before, session = self.configs(self.move.source), self.session(self.move.target)
        drafts = draft_files(session, self.move, {node: self.before[node.name] for node in session.cluster.nodes})
        for path, draft in drafts.items():
            write_new(path, draft.content, draft.mode)
        return sorted(str(path.relative_to(self.cluster_dir)) for path in drafts)

    def changes(self):
        """The paths whose meaning differs, other than by the layout alone."""
        self.after = self.configs(self.move.target)
        return {
            paths.show(difference.path)
            for host, config in self.before.items()
            for difference in effective_differences(config, self.after[host])
            if not consequence(difference, config)
        }

    def providers(self):
        (entry,) = self.after["cp1"].documents["KubeEtcdEncryptionConfig"]["config"]["resources"]
        return [
            (kind, *(tuple(key.values()) for key in body.get("keys", ())))
            for each in entry["providers"]
            for kind, body in each.items()
        ]


@TO_14
@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_means_the_same_in_its_new_form_and_the_old_contract_ignores_that(tmp_path, name):
    cluster = Moving(tmp_path, 12, 14, **({"talos_cni": "unmanaged"} if "CNI" in name else {}))
    cluster.write("group_patches/all/a.yaml", PATCHES[name])
    assert ("group_patches/all/a.contract-v1.14.yaml" in cluster.write_drafts()) == bool(PATCHES[name])
    assert cluster.changes() == set()
    assert cluster.configs(cluster.move.source) == cluster.before
    assert cluster.write_drafts() == []


@pytest.mark.parametrize(
    ("source", "target"), [(2, 12), (11, 12), *(pytest.param(*pair, marks=TO_14) for pair in [(5, 14), (11, 14)])]
)
def test_the_defaults_of_an_older_contract_are_kept(tmp_path, source, target):
    cluster = Moving(tmp_path, source, target)
    if source == 2:
        secrets = subprocess.check_output([BIN / "talosctl", "gen", "secrets", "--talos-version=v1.2", "-o", "-"])
        cluster.write("secrets.yaml", secrets)
    cluster.set("w1", talos_hostname=False)
    cluster.set("w2", talos_hostname=False)
    cluster.write("host_patches/w2/name.json", '{"machine": {"network": {"hostname": "own.example"}}}')
    assert f"host_patches/w2/name.contract-v1.{target}.json.yaml" in cluster.write_drafts()
    assert cluster.changes() == set()
    names = {host: config.documents["HostnameConfig"].get("hostname") for host, config in cluster.after.items()}
    assert names == {"cp1": "cp1", "w1": None, "w2": "own.example"}
    assert ("KubePrismConfig" in cluster.after["w1"].documents) == (source == 11 and target == 14)


@TO_14
def test_the_presets_mean_the_same_under_both_contracts(tmp_path):
    variables = {
        "talos_storage_preset": "longhorn-v1",
        "talos_storage_disk_selector": "!system_disk",
        "talos_storage_register": "config",
        "talos_kubelet_serving_certs": True,
        "talos_schedule_on_controlplanes": True,
        "talos_node_labels": {"a": "b"},
        "talos_node_taints": {"a": "b:NoSchedule"},
        "talos_install_disk": {"model": "WD*", "size": "> 1TB", "type": "ssd"},
    }
    cluster = Moving(tmp_path, 13, 14, **variables)
    assert cluster.write_drafts() == ["kept_defaults/v1.14/controlplane.yaml", "kept_defaults/v1.14/worker.yaml"]
    assert cluster.changes() == set()
    (cluster.cluster_dir / "kept_defaults" / "v1.14" / "controlplane.yaml").unlink()
    assert cluster.changes() >= {"KubeEtcdEncryptionConfig.config.resources", "SecurityProfileConfig"}


@TO_14
def test_what_was_kept_in_one_move_is_kept_in_the_next(tmp_path):
    cluster = Moving(tmp_path, 7, 14)
    cluster.write("group_patches/all/a.yaml", "machine: {features: {rbac: true}, kubelet: {extraArgs: {v: 2}}}")
    oldest = cluster.configs(Minor(1, 7))
    for source, target in ((7, 12), (12, 13), (13, 14)):
        cluster.move = ContractMove(Minor(1, source), Minor(1, target), True)
        cluster.write_drafts()
    cluster.before = oldest
    assert cluster.changes() == set()
    assert cluster.after["w1"].flag("kubelet", "v") == ["2"]
    assert not cluster.after["w1"].forwards_dns_to_host


@TO_14
@pytest.mark.parametrize("provider", ["secretbox", "aescbc"])
def test_the_providers_keep_their_order_and_names_and_no_file_gets_a_key_of_the_bundle(tmp_path, provider):
    cluster, bundle = Moving(tmp_path, 12, 14), yaml.safe_load(bundle_text())
    key = bundle["secrets"].pop("secretboxencryptionsecret")
    bundle["secrets"][f"{provider}encryptionsecret"] = key
    cluster.write("secrets.yaml", yaml.safe_dump(bundle))
    expected = [("secretbox", ("key2", key)), ("aescbc", ("key1", OTHER_KEY)), ("identity",)]
    if provider == "aescbc":
        cluster.move = ContractMove(Minor(1, 2), Minor(1, 14), True)
        cluster.write("group_patches/all/a.yaml", "machine: {kubelet: {disableManifestsDirectory: true}}")
        expected = [("aescbc", ("key1", key)), ("identity",)]
    else:
        cluster.write("group_patches/all/a.yaml", PATCHES["a second key"])
    cluster.write_drafts()
    assert cluster.changes() == set()
    assert cluster.providers() == expected
    assert files_with(cluster.cluster_dir, key) == ["secrets.yaml"]


@TO_14
@pytest.mark.parametrize(
    ("patch", "named"),
    [
        ("machine: {kubelet: {extraMounts: [{destination: /var/a, source: /var/a}]}}", "machine.kubelet.extraMounts"),
        ("machine: {kubelet: {disableManifestsDirectory: false}}", "machine.kubelet.disableManifestsDirectory"),
        ("machine: {install: {legacyBIOSSupport: true}}", "machine.install.legacyBIOSSupport"),
        ("machine: {install: {grubUseUKICmdline: false, extraKernelArgs: [a]}}", "machine.install.extraKernelArgs"),
        ("cluster: {scheduler: {extraVolumes: [{hostPath: /a, mountPath: /a}]}}", "cluster.scheduler.extraVolumes"),
        (
            "cluster: {discovery: {registries: {kubernetes: {disabled: false}}}}",
            "cluster.discovery.registries.kubernetes",
        ),
        ("cluster: {apiServer: {extraArgs: {oidc-ca-file: /a}}}", "cluster.apiServer.extraArgs.oidc-ca-file"),
        ("cluster: {proxy: {extraArgs: {masquerade-all: true}}}", "cluster.proxy.extraArgs.masquerade-all"),
    ],
)
def test_a_setting_with_no_equivalent_is_refused_by_name(tmp_path, patch, named):
    cluster = Moving(tmp_path, 12, 14)
    cluster.write("host_patches/cp1/a.yaml", patch)
    with pytest.raises(Refusal, match=f"host_patches/cp1/a.yaml: {named}: contract v1.14 has no equivalent"):
        cluster.write_drafts()


@TO_14
def test_a_patch_that_cannot_be_rewritten_is_left_to_its_author_whose_form_is_then_used(tmp_path):
    cluster = Moving(tmp_path, 12, 14)
    path = "/cluster/apiServer/admissionControl/0/configuration/exemptions/namespaces/-"
    cluster.write("host_patches/cp1/a.yaml", f"- {{op: add, path: {path}, value: storage}}")
    with pytest.raises(Refusal, match=r"Write a\.contract-v1\.14\.yaml beside it yourself"):
        cluster.write_drafts()
    own = "{apiVersion: v1alpha1, kind: KubeAdmissionControlConfig, name: PodSecurity, configuration: {exemptions: %s}}"
    cluster.write("host_patches/cp1/a.contract-v1.14.yaml", own % "{namespaces: [other]}")
    cluster.write_drafts()
    assert cluster.changes() == {"KubeAdmissionControlConfig/PodSecurity.configuration.exemptions.namespaces"}
    cluster.write("host_patches/cp1/a.contract-v1.14.yaml", own % "{namespaces: [storage]}")
    assert cluster.changes() == set()


def test_a_patch_in_the_inventory_is_told_its_new_form(tmp_path):
    cluster = Moving(tmp_path, 11, 12)
    cluster.set("w1", talos_patches=[{"machine": {"network": {"hostname": "own"}}}])
    with pytest.raises(Refusal, match=r"w1: talos_patches\[0\]") as refusal:
        cluster.write_drafts()
    cluster.set("w1", talos_patches=yaml.safe_load(str(refusal.value).partition("entries of ")[2].rstrip(".")))
    cluster.before.clear()
    assert cluster.configs(cluster.move.target)["w1"].hostname == "own"


def test_the_patch_of_a_host_that_is_yet_to_come_gets_its_new_form_too(tmp_path):
    cluster = Moving(tmp_path, 11, 12)
    cluster.write("host_patches/w3/a.yaml", "machine: {network: {hostname: later}}")
    cluster.write_drafts()
    cluster.add_host("talos_worker", "w3", ansible_host="192.0.2.23")
    assert cluster.configs(cluster.move.target)["w3"].hostname == "later"


def test_the_new_form_of_an_encrypted_patch_is_encrypted_or_refused(tmp_path):
    cluster, key = Moving(tmp_path, 11, 12), SopsKey(tmp_path, "encrypted_regex: ^(password|hostname)$")
    cluster.secrets = key.environment
    patch = "machine: {network: {hostname: hidden-name}, env: {PLAIN_LOOKING: hidden-value}}"
    key.encrypt("clusters/lab/host_patches/w1/a.sops.yaml", patch).chmod(0o600)
    with pytest.raises(Refusal, match=r"would leave readable what is encrypted in a\.sops\.yaml"):
        cluster.write_drafts()
    rules = tmp_path / ".sops.yaml"
    rules.write_text(rules.read_text().replace("encrypted_regex: ^(password|hostname)$", r"path_regex: \.sops\.yaml$"))
    cluster.write_drafts()
    assert cluster.changes() == set()
    assert cluster.after["w1"].hostname == "hidden-name"
    assert files_with(tmp_path, "hidden-name", "hidden-value") == []
    written = cluster.cluster_dir / "host_patches" / "w1" / "a.contract-v1.12.sops.yaml"
    assert stat.S_IMODE(written.stat().st_mode) == 0o600


def test_the_new_form_of_a_patch_that_git_ignores_is_ignored_and_not_listed_for_commit(tmp_path):
    cluster = Moving(tmp_path, 11, 12)
    cluster.secrets = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("local.yaml\n")
    for name in ("w1/local.yaml", "w2/name.yaml"):
        cluster.write(f"host_patches/{name}", f"machine: {{network: {{hostname: {name[:2]}}}}}")
    before, session = cluster.configs(cluster.move.source), cluster.session(cluster.move.target)
    drafts = draft_files(session, cluster.move, {node: before[node.name] for node in session.cluster.nodes})
    plan = MovePlan(cluster.move, SimpleNamespace(nodes={}), drafts)
    (step,) = plan.drafting(session)
    step.apply()
    to_commit, _, to_copy = step.title.partition("stay out of Git")
    assert "name.contract-v1.12.yaml" in to_commit
    assert "local" not in to_commit
    assert "local.contract-v1.12.yaml" in to_copy
    assert (cluster.cluster_dir / "host_patches/w1/local.contract-v1.12.yaml").exists()
    assert committable(cluster.cluster_dir / "host_patches") == {"w2/name.yaml", "w2/name.contract-v1.12.yaml"}
