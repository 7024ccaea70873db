import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config.startup import startup_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

NOT_ANONYMOUS = "kind: KubeAuthenticationConfig\nconfiguration: {anonymous: {enabled: false}}\n---\n"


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
        ("machine: {type: worker, kubelet: {extraArgs: {cert-dir: a}}}", [13, 14]),
        ("kind: KubeletConfig\nextraArgs: {config: a}", [13, 14]),
        ("machine: {kubelet: {extraArgs: {node-ip: a}}}", []),
        ("cluster: {proxy: {extraArgs: {kubeconfig: a}}}", [13, 14]),
        ("cluster: {proxy: {extraArgs: {config: a}}}", []),
        ("kind: KubeProxyConfig\nextraArgs: {config: a}", [13, 14]),
        ("kind: KubeAPIServerConfig\nextraArgs: {authentication-config: a}", [13, 14]),
        ("cluster: {apiServer: {extraArgs: {authentication-config: a}}}", []),
        (f"{NOT_ANONYMOUS}kind: KubeAPIServerConfig", [13, 14]),
        (f"{NOT_ANONYMOUS}kind: KubeAPIServerConfig\nstartupProbes: false", []),
        ("cluster: {etcd: {extraArgs: {listen-client-urls: a}}}", [13, 14]),
        ("cluster: {etcd: {extraArgs: {experimental-initial-corrupt-check: a}}}", [13, 14]),
        ("cluster: {etcd: {extraArgs: {feature-gates: a}}}", [14]),
        ("cluster: {etcd: {extraArgs: {listen-metrics-urls: a}}}", []),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: 8Gi}}}", [13, 14]),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: '8e9'}}}", [13, 14]),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: ['1', 8GB]}}}", [13, 14]),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: 8589934592}}}", []),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: '8_589_934_592'}}}", []),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: '0'}}}", []),
        ("cluster: {etcd: {extraArgs: {quota-backend-bytes: '-1'}}}", []),
    ],
)
def test_what_would_keep_a_component_from_starting_is_found(text, refused_on):
    assert [minor for minor in (13, 14) if list(startup_problems(MachineConfig(text), Minor(1, minor)))] == refused_on


@pytest.mark.parametrize(
    ("machine", "refused_on"),
    [
        ("files: [{op: create, path: /etc/hello}]", [13, 14]),
        ("files: [{op: create, path: /variant/hello}]", [13, 14]),
        ("files: [{op: create, path: /etc/kubernetes/manifests/deeper/pod.yaml}]", [13, 14]),
        ("files: [{op: create, path: /var/folder/}]", [13, 14]),
        ("files: [{op: replace, path: /var/hello}]", [13, 14]),
        ("files: [{path: /var/hello}]", [13, 14]),
        ("files: [&cri {op: create, path: /etc/cri/conf.d/20-customization.part}, *cri]", [13]),
        ("files: [{op: create, path: /etc/cri/conf.d/20-customization.part}]", []),
        ("files: [{op: create, path: /etc/kubernetes/manifests/pod.yaml}]", []),
        ("files: [{op: create, path: /var/hello}, {op: append, path: /var/hello}]", []),
        ("files: [{op: overwrite, path: /etc/nfsmount.conf}]", []),
        ("disks: [{device: sdb}]", [13, 14]),
        ("disks: [{device: /dev/disk/by-id/a}]", []),
    ],
)
def test_what_would_fail_each_boot_is_found(machine, refused_on):
    config = MachineConfig(f"machine: {{type: worker, {machine}}}")
    assert [minor for minor in (13, 14) if list(startup_problems(config, Minor(1, minor)))] == refused_on
