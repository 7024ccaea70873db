"""The new forms are written out here, so that the comparison is not checked against its own translation."""

from base64 import b64encode
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.secret_paths import SecretPaths
from ansible_collections.bronze.talos.plugins.module_utils._config import paths
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.contract.proof import (
    consequence,
    effective_differences,
    move_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, Patch
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

CERTIFICATE, KEY, SIGNER = (b64encode(text).decode() for text in (b"certificate", b"key", b"signer"))
OLD = f"""
machine:
  type: controlplane
  kubelet: {{image: "kubelet:v1", disableManifestsDirectory: true}}
  install: {{disk: /dev/sda, grubUseUKICmdline: true}}
  network: {{hostname: cp1}}
  features: {{stableHostname: true, rbac: true}}
cluster:
  controlPlane: {{endpoint: "https://api.example:6443"}}
  ca: {{crt: {CERTIFICATE}, key: {KEY}}}
  serviceAccount: {{key: {SIGNER}}}
  secretboxEncryptionSecret: marker-box
  aescbcEncryptionSecret: marker-cbc
  apiServer: {{certSANs: [api.example]}}
  proxy: {{disabled: true}}
  inlineManifests: [{{name: cni, contents: text}}]
"""
NEW = """
- machine: {type: controlplane}
- {kind: HostnameConfig, auto: "off", hostname: cp1}
- {kind: KubeletConfig, image: "kubelet:v1", config: {}}
- {kind: UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.dev_path == "/dev/sda"}, wipe: false}}
- {kind: KubeClusterConfig, endpoint: "https://api.example:6443"}
- {kind: KubeAPIServerCAConfig, issuingCA: {cert: certificate, key: key}}
- {kind: KubeServiceAccountConfig, issuer: {privateKey: signer, issuerURL: "https://api.example:6443"}}
- kind: KubeEtcdEncryptionConfig
  config:
    resources:
      - resources: [secrets]
        providers:
          - secretbox: {keys: [{name: key2, secret: marker-box}]}
          - aescbc: {keys: [{name: key1, secret: marker-cbc}]}
          - identity: {}
- kind: KubeNodeConfig
  labels: {node-role.kubernetes.io/control-plane: ""}
  taints: {node-role.kubernetes.io/control-plane: NoSchedule}
- {kind: KubeAPIServerConfig, startupProbes: false}
- {kind: KubeAuthenticationConfig, configuration: {anonymous: {enabled: false}, jwt: []}}
- {kind: KubeAuthorizerConfig, name: node, type: Node}
- {kind: KubeAuthorizerConfig, name: rbac, type: RBAC}
- {kind: KubeAuditPolicyConfig, configuration: {apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}}
- {kind: KubeNetworkConfig, dnsDomain: cluster.local, podSubnets: [10.244.0.0/16], serviceSubnets: [10.96.0.0/12]}
- {kind: KubeFlannelCNIConfig, backendType: vxlan, backendPort: 4789}
- {kind: KubeProxyConfig, enabled: false, image: any}
- {kind: KubeInlineManifestConfig, name: cni, manifest: text}
"""
NODE, RBAC = (f"- {{kind: KubeAuthorizerConfig, name: {each.lower()}, type: {each}}}\n" for each in ("Node", "RBAC"))


def config(text):
    documents = yaml_text.load(text)
    return MachineConfig(
        yaml_text.dump_all({"apiVersion": "v1alpha1", **each} if "kind" in each else each for each in documents)
    )


def unexplained(old, new):
    running = MachineConfig(old)
    found = effective_differences(running, config(new))
    return [paths.show(each.path) for each in found if not consequence(each, running)]


def refusals(old, new, patches=()):
    running = MachineConfig(old)
    return move_problems(effective_differences(running, config(new)), running, patches, Minor(1, 11), Minor(1, 14))


def test_the_same_settings_in_both_layouts_differ_only_by_what_the_layout_brings():
    found = effective_differences(MachineConfig(OLD), config(NEW))
    assert [paths.show(each.path) for each in found] == ["KubeAPIServerConfig.trustsHostCAs"]
    assert unexplained(OLD, NEW) == []


@pytest.mark.parametrize(
    ("written", "instead", "named"),
    [
        ("          - identity: {}\n", "", "KubeEtcdEncryptionConfig.config.resources"),
        ("- aescbc:", "- secretbox:", "KubeEtcdEncryptionConfig.config.resources"),
        ("name: key2", "name: key3", "KubeEtcdEncryptionConfig.config.resources"),
        ('issuerURL: "https://api', 'issuerURL: "https://other', "KubeServiceAccountConfig.issuer.issuerURL"),
        ("privateKey: signer", "privateKey: other", "KubeServiceAccountConfig.issuer.privateKey"),
        ("hostname: cp1", "hostname: cp2", "HostnameConfig.hostname"),
        ("NoSchedule}", "NoSchedule}\n  registerWithFQDN: true", "KubeNodeConfig.registerWithFQDN"),
        ("  taints:", "  #", "KubeNodeConfig.taints.node-role.kubernetes.io/control-plane"),
        ("  labels:", "  #", "KubeNodeConfig.labels.node-role.kubernetes.io/control-plane"),
        (NODE + RBAC, RBAC + NODE, "KubeAuthorizerConfig.order"),
        (", startupProbes: false", "", "KubeAPIServerConfig.startupProbes"),
        (", wipe: false", "", "UnattendedInstallConfig.provisioning.wipe"),
        ("/dev/sda", "/dev/sdb", "UnattendedInstallConfig.provisioning.diskSelector.match"),
        ("- {kind: KubeFlannel", "#", "KubeFlannelCNIConfig"),
        ("manifest: text", "manifest: other", "KubeInlineManifestConfig/cni.manifest"),
        (RBAC, RBAC + "- {kind: SecurityProfileConfig, workloadIsolation: true}\n", "SecurityProfileConfig"),
    ],
)
def test_any_other_difference_is_refused_by_its_path_and_without_its_secrets(written, instead, named):
    changed = NEW.replace(written, instead)
    assert unexplained(OLD, changed) == [named]
    (problem,) = refusals(OLD, changed)
    assert problem.subject == named
    assert "marker" not in str(problem)
    assert "signer" not in str(problem)


@pytest.mark.parametrize(
    ("written", "instead", "values"),
    [
        ("hostname: cp1", "hostname: cp2", "runs `cp1` and would get `cp2` under"),
        ("NoSchedule}", "NoSchedule}\n  registerWithFQDN: true", "runs no value and would get `true` under"),
        ("privateKey: signer", "privateKey: other", "runs `<redacted>` and would get `<redacted>` under"),
        (
            NODE + RBAC,
            RBAC + NODE,
            "get this:\n    - KubeAuthorizerConfig/rbac\n    - KubeAuthorizerConfig/node\n",
        ),
    ],
)
def test_a_refusal_shows_both_values(written, instead, values):
    (problem,) = refusals(OLD, NEW.replace(written, instead))
    assert values in problem.cause


def test_a_value_from_vault_is_masked_although_its_patch_has_the_old_layout():
    patch = Patch.from_data(Origin("host", "name.yaml.j2"), {"machine": {"network": {"hostname": "cp2"}}})
    (problem,) = refusals(OLD, NEW.replace("cp1", "cp2"), [replace(patch, secrets=frozenset({"cp2"}))])
    assert "runs `<redacted>` and would get `<redacted>`" in problem.cause


def test_a_value_whose_encrypted_patch_is_gone_is_masked_although_the_record_has_its_old_path():
    running, wanted = MachineConfig(OLD), config(NEW.replace("cp1", "cp2").replace("/dev/sda", "/dev/sdb"))
    record = SimpleNamespace(secret_paths='["machine.install.disk"]', nodes={})
    marked = SecretPaths(None, record).mark_moved(effective_differences(running, wanted), compare(running, wanted))
    shown = " ".join(map(str, move_problems(marked, running, [], Minor(1, 11), Minor(1, 14))))
    assert "/dev/sda" not in shown
    assert "/dev/sdb" in shown
    assert "`cp1`" in shown


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("https://discovery.example", "https://discovery.example/", True),
        ("http://192.0.2.5:3000", "http://192.0.2.5:3000/", True),
        ("https://discovery.example:443/any", "https://discovery.example/", True),
        ("https://discovery.example", "https://other.example/", False),
        ("https://discovery.example", "https://discovery.example:3000/", False),
        ("https://discovery.example:3000", "http://discovery.example:3000/", False),
    ],
)
def test_only_the_host_the_port_and_tls_of_a_discovery_endpoint_count(old, new, is_same):
    registries = f'{{kubernetes: {{disabled: true}}, service: {{endpoint: "{old}"}}}}'
    found = unexplained(
        f"{OLD}  discovery: {{enabled: true, registries: {registries}}}",
        f'{NEW}- {{kind: DiscoveryServiceConfig, name: default, endpoint: "{new}"}}',
    )
    assert found == ([] if is_same else ["DiscoveryServiceConfig/default.endpoint"])


def test_what_an_old_config_implies_and_a_new_one_cannot_say_is_a_difference():
    assert unexplained(OLD.replace(", disableManifestsDirectory: true", ""), NEW) == [
        "machine.kubelet.disableManifestsDirectory"
    ]
    assert unexplained(OLD + "  discovery: {enabled: true, registries: {service: {disabled: true}}}", NEW) == [
        "cluster.discovery.registries.kubernetes.disabled"
    ]


@pytest.mark.parametrize(("folder", "refused"), [("/var/mnt/data", []), ("/var/data", ["machine.kubelet.extraMounts"])])
def test_only_the_mount_of_a_user_volume_may_go(folder, refused):
    mounts = f"kubelet: {{extraMounts: [{{source: {folder}, destination: {folder}}}], "
    volume = "{apiVersion: v1alpha1, kind: UserVolumeConfig, name: data}"
    assert unexplained(f"{OLD.replace('kubelet: {', mounts)}---\n{volume}", f"{NEW}- {volume}") == refused


def test_what_talos_would_ignore_counts_for_nothing():
    accepted = f"acceptedCAs: [{{crt: {SIGNER}}}]"
    leftover = NEW.replace("controlplane}", f"controlplane}}\n  cluster: {{{accepted}}}", 1)
    assert unexplained(f"{OLD}  {accepted}", leftover) == ["KubeAPIServerCAConfig.acceptedCAs"]
    off = OLD.replace("rbac: true", "kubePrism: {port: 7445}")
    assert unexplained(off, f"{NEW}- {{kind: KubePrismConfig, port: 7445}}") == ["KubePrismConfig"]
    unused = f"{OLD}---\n{{kind: KubeAuthenticationConfig, configuration: {{anonymous: {{enabled: true}}}}}}"
    opened = NEW.replace("anonymous: {enabled: false}", "anonymous: {enabled: true}")
    assert unexplained(unused, opened) == ["KubeAuthenticationConfig.configuration.anonymous.enabled"]
