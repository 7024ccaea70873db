"""talhelper projects, converted, and then rendered from the files that were written."""

import shutil
import stat

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret, is_encrypted

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.files import write_new
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration import output
from support.in_process import PlainController
from support.migration import BareProject, files_in, host_variables, migrate, rendered, rendered_by_ansible
from support.offline import bundle_text
from support.paths import ROOT
from support.repository.git import committable, git
from support.repository.sops import SopsKey, files_with

pytestmark = pytest.mark.usefixtures("offline_memo")

ORCHARD = ROOT / "tests" / "fixtures" / "talhelper"
PASSWORD = 'marker:"pass"#word'
LONGHORN_SCHEMATIC = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245"
SMALL = """
clusterName: small
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
endpoint: https://192.0.2.10:6443
nodes:
  - hostname: cp1
    ipAddress: 192.0.2.11
    controlPlane: true
    installDisk: /dev/sda
"""


@pytest.fixture
def convert(tmp_path):
    def run(talconfig, files=None, **keywords):
        for name, text in {"talconfig.yaml": talconfig, "talsecret.yaml": bundle_text(), **(files or {})}.items():
            if text is not None:
                write_new(tmp_path / "talos" / name, text)
        return migrate(tmp_path, "talhelper", talos_import_file="talos/talconfig.yaml", **keywords)

    return run


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    project = BareProject(tmp_path_factory.mktemp("orchard"), "orchard", in_process=True)
    (shutil.copytree(ORCHARD, project.directory / "talos") / "talsecret.yaml").write_text(bundle_text())
    project.environment["REGISTRY_PASSWORD"] = PASSWORD
    project.conversion = project.run("import_talhelper", "-vvv", talos_import_file="talos/talconfig.yaml")
    del project.environment["REGISTRY_PASSWORD"]
    project.configs = rendered_by_ansible(project)
    return project


def test_the_bundle_is_kept_and_no_secret_is_printed(orchard):
    orchard.conversion.says("Nothing was left out", "registry.yaml holds credentials")
    assert (orchard.cluster_dir / "secrets.yaml").read_text() == bundle_text()
    key = yaml.safe_load(bundle_text())["certs"]["os"]["key"]
    assert orchard.configs["apple"].main["machine"]["ca"]["key"] == key
    assert key not in orchard.conversion.output
    assert "marker" not in orchard.conversion.output
    [holder] = (path for path in orchard.cluster_dir.glob("*_patches/*/*") if "marker" in path.read_text())
    assert (holder.parent.name, stat.S_IMODE(holder.stat().st_mode)) == ("all", 0o600)


def test_no_default_is_left_to_change_the_cluster(orchard):
    stated = {"talos_cni": "unmanaged", "talos_kube_proxy": "replaced", "talos_gitops": "none"}
    assert stated.items() <= host_variables(orchard.directory)["apple"].items()


def test_what_holds_for_the_cluster_reaches_every_node(orchard):
    assert sorted(orchard.configs) == ["apple", "pear", "plum"]
    for name, config in orchard.configs.items():
        machine, cluster = config.main["machine"], config.main["cluster"]
        assert config.hostname == name
        assert machine["kubelet"]["extraArgs"] == {"max-pods": "200"}
        assert machine["registries"]["config"]["registry.example"]["auth"]["password"] == PASSWORD
        assert cluster["controlPlane"]["endpoint"] == "https://192.0.2.10:6443"
        assert cluster["network"] == {
            "cni": {"name": "none"},
            "dnsDomain": "cluster.example",
            "podSubnets": ["10.42.0.0/16"],
            "serviceSubnets": ["10.96.0.0/12"],
        }
        assert config.inline_manifests == {"greeting": (ORCHARD / "patches" / "greeting.yaml").read_text()}


def test_a_control_plane_gets_its_labels_network_and_deletions(orchard):
    config = orchard.configs["apple"]
    assert config.node_labels == {"zone": "1.3", "on": "on"}
    assert config.main["cluster"]["allowSchedulingOnControlPlanes"] is True
    assert config.main["cluster"]["apiServer"]["certSANs"] == ["api.example"]
    assert "admissionControl" not in config.main["cluster"]["apiServer"]
    documents = config.documents
    assert documents["LinkAliasConfig/ethSel0"]["selector"] == {
        "match": 'glob("52:54:00:12:34:56", mac(link.hardware_addr))'
    }
    assert documents["LinkConfig/ethSel0"]["routes"] == [{"gateway": "192.0.2.1"}]
    assert documents["Layer2VIPConfig/192.0.2.10"]["link"] == "ethSel0"
    assert documents["ResolverConfig"]["nameservers"] == [{"address": "192.0.2.53"}]


def test_an_anchor_name_that_is_used_again_means_the_latest(orchard):
    assert {name: config.main["machine"]["certSANs"] for name, config in orchard.configs.items()} == {
        "apple": ["api.example", "192.0.2.11"],
        "pear": ["api.example", "192.0.2.21"],
        "plum": ["api.example"],
    }


def test_a_worker_takes_from_its_role_what_it_does_not_set(orchard):
    pear, plum = (orchard.configs[name].main["machine"] for name in ("pear", "plum"))
    assert [(file["permissions"], file["content"]) for file in pear["files"]] == [
        (0o644, "$HOME"),
        (0o600, "{{ kept }}"),
    ]
    assert "files" not in plum
    assert plum["nodeTaints"] == {"dedicated": "gpu:NoSchedule"}
    assert pear["install"]["diskSelector"] == {"serial": "0012345"}
    assert pear["install"]["image"] == f"factory.talos.dev/metal-installer/{LONGHORN_SCHEMATIC}:v1.12.6"
    assert plum["install"]["image"] == f"factory.talos.dev/metal-installer-secureboot/{LONGHORN_SCHEMATIC}:v1.12.6"
    assert all("UserVolumeConfig/data" in orchard.configs[name].documents for name in ("pear", "plum"))


def test_before_talos_1_12_the_network_stays_in_the_main_document(convert, tmp_path):
    own = """
    nameservers: [192.0.2.53]
    disableSearchDomain: true
    networkInterfaces: [{interface: eth0, dhcp: true}]
    schematic: {customization: {extraKernelArgs: [net.ifnames=0]}}
    """
    old_bundle = yaml_text.merged(
        yaml.safe_load(bundle_text()), {"secrets": {"aescbcencryptionsecret": "b2xkIGtleQ=="}}
    )
    talconfig = SMALL.replace("v1.12.6", "v1.11.5").replace("cp1", "CP1") + own
    assert convert(talconfig, {"talsecret.yaml": yaml.safe_dump(old_bundle)})["leftovers"] == []
    config = rendered(tmp_path)["CP1"]
    assert list(config.documents) == ["v1alpha1"]
    assert config.main["machine"]["network"] == {
        "hostname": "CP1",
        "interfaces": [{"interface": "eth0", "dhcp": True}],
        "nameservers": ["192.0.2.53"],
        "disableSearchDomain": True,
    }
    assert config.main["machine"]["install"]["extraKernelArgs"] == ["net.ifnames=0"]
    assert config.main["cluster"]["aescbcEncryptionSecret"] == "b2xkIGtleQ=="
    assert host_variables(tmp_path)["CP1"]["talos_cni"] == "flannel"


def test_talos_accepts_every_kind_of_document_that_fields_become(convert, tmp_path):
    own = """
    networkInterfaces:
      - interface: bond0
        bond:
          mode: 802.3ad
          miimon: 100
          resendIgmp: 2
          peerNotifyDelay: 200
          tlbDynamicLb: 1
          deviceSelectors: [{driver: igb}]
        dhcp: true
        dhcpOptions: {ipv6: true, routeMetric: 50}
        vlans: [{vlanId: 7, addresses: [198.51.100.7], mtu: 1400, vip: {ip: 198.51.100.8}}]
      - {interface: br0, bridge: {interfaces: [eth3], stp: {enabled: true}, vlan: {vlanFiltering: true}}}
      - interface: wg0
        wireguard: {privateKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE=, listenPort: 51820}
    ingressFirewall:
      defaultAction: block
      rules: [{name: apid, portSelector: {ports: [6443, 50000], protocol: tcp}, ingress: [{subnet: 192.0.2.0/24}]}]
    extensionServices: [{name: nut, environment: [UPS=one]}]
    volumes: [{name: EPHEMERAL, provisioning: {maxSize: 50GiB}}]
    extraManifests: [watchdog.yaml]
    """
    watchdog = "apiVersion: v1alpha1\nkind: WatchdogTimerConfig\ndevice: /dev/watchdog0\n"
    assert convert(SMALL + own, {"watchdog.yaml": watchdog})["leftovers"] == []
    documents = rendered(tmp_path)["cp1"].documents
    assert set(documents) == set(
        """v1alpha1 HostnameConfig LinkAliasConfig/bond0-m0 BondConfig/bond0 DHCPv4Config/bond0 DHCPv6Config/bond0
        VLANConfig/bond0.7 Layer2VIPConfig/198.51.100.8 BridgeConfig/br0 WireguardConfig/wg0 NetworkDefaultActionConfig
        NetworkRuleConfig/apid ExtensionServiceConfig/nut VolumeConfig/EPHEMERAL WatchdogTimerConfig""".split()
    )
    assert {"links": ["bond0-m0"], "bondMode": "802.3ad"}.items() <= documents["BondConfig/bond0"].items()
    assert documents["VLANConfig/bond0.7"]["addresses"] == [{"address": "198.51.100.7/32"}]


def test_the_cluster_s_patches_still_win_over_a_node_s_and_only_those_are_not_shared(convert, tmp_path):
    own = "    patches: ['machine: {env: {WINNER: node}}']\n"
    common = "patches: ['machine: {env: {WINNER: cluster}}', 'machine: {time: {disabled: true}}']\n"
    assert convert(SMALL + own + common)["leftovers"] == []
    assert list(files_in(tmp_path / "clusters" / "small")) == [
        ".gitignore",
        "group_patches/all/01-machine-time.yaml",
        "host_patches/cp1/01-machine-env.yaml",
        "host_patches/cp1/02-machine-env.yaml",
        "secrets.yaml",
    ]
    assert rendered(tmp_path)["cp1"].main["machine"]["env"] == {"WINNER": "cluster"}


def test_a_patch_that_only_applies_after_a_node_s_stays_after_it(convert, tmp_path):
    own = "    patches: ['machine: {env: {A: a}}']\n"
    [remark] = convert(SMALL + own + "patches: ['[{op: add, path: /machine/env/B, value: b}]']")["leftovers"]
    assert "each host has its own copy of all" in remark
    assert rendered(tmp_path)["cp1"].main["machine"]["env"] == {"A": "a", "B": "b"}


def test_one_entry_with_several_addresses_becomes_several_hosts(convert, tmp_path):
    convert(
        SMALL + "  - {hostname: w, ipAddress: '192.0.2.21, 192.0.2.22', ignoreHostname: true, installDisk: /dev/sda}"
    )
    hosts = host_variables(tmp_path)
    assert [(hosts[name]["ansible_host"], hosts[name]["talos_hostname"]) for name in ("w-1", "w-2")] == [
        ("192.0.2.21", False),
        ("192.0.2.22", False),
    ]


def test_what_is_not_carried_over_is_named(convert, tmp_path, monkeypatch):
    monkeypatch.delenv("BRONZE_NEWER_CLIENTS", raising=False)
    own = """
    filenameTmpl: x
    nodeLabel: {rack: a}
    nodeAnnotations: {image: "{{ .MachineConfig.MachineInstall.InstallImage }}"}
    networkInterfaces: [{interface: eth0, ignore: true}]
    machineFiles: [{path: /var/x, op: create, content: "@x.env"}]
    patches: ["machine: {type: '{{ .MachineConfig.MachineType }}'}", "machine: {sysctl: {a: marker}}"]
    """
    files = {"x.env": "A=1\nB=2\n", "talsecret.yaml": None}
    result = convert(SMALL.replace("v1.12.6", "v1.13.2") + own, files)
    named = [f"nodes[0].{key}" for key in ("filenameTmpl", "nodeLabel", "nodeAnnotations.image", "machineFiles[0]")]
    named += ["networkInterfaces[0].ignore", "nodes[0].patches[0]", "talsecret.yaml", "talos_config_contract"]
    for subject in (*named, "Talos does not know the key machine.sysctl.a"):
        [line] = (line for line in result["leftovers"] if subject in line)
        assert line in result["warnings"]
        assert line in (tmp_path / "inventory.yml").read_text()
    assert "marker" not in str(result)
    assert host_variables(tmp_path)["cp1"]["talos_cni"] == "unmanaged"


def test_a_patch_file_needs_no_at_sign_and_is_then_taken_as_it_is(convert, tmp_path):
    patch = "machine: {env: {A: '$B {{ c }}'}}\n"
    assert convert(SMALL + "patches: [patches/tuning.yaml]", {"patches/tuning.yaml": patch})["leftovers"] == []
    assert files_in(tmp_path / "clusters" / "small")["group_patches/all/01-tuning.yaml"] == patch


def test_nested_keys_that_talhelper_drops_are_named_and_left_out(convert, tmp_path):
    own = """
    kernelModules: [{name: a}, {name: b, comment: {by: marker}}]
    volumes: [{name: EPHEMERAL, provisioning: {maxSize: 50GiB}, mount: {secure: false}}]
    networkInterfaces:
      - interface: wg0
        wireguard:
          privateKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE=
          peers: [{publicKey: AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAEA=, presharedKey: marker}]
    """
    leftovers = convert(SMALL + own)["leftovers"]
    assert sorted(line.partition(":")[0] for line in leftovers) == [
        "nodes[0].kernelModules",
        "nodes[0].networkInterfaces[0].wireguard.peers[0].presharedKey",
        "nodes[0].volumes[0].mount",
    ]
    assert "machine.kernel.modules.comment.by, so it is left out" in str(leftovers)
    written = files_in(tmp_path / "clusters" / "small")
    assert "marker" not in str([leftovers, written])
    modules = yaml.safe_load(written["host_patches/cp1/01-kernelModules.yaml"])
    assert modules == {"machine": {"kernel": {"modules": [{"name": "a"}, {"name": "b"}]}}}


def test_what_sops_had_encrypted_stays_encrypted_wherever_it_goes(convert, tmp_path):
    old_bundle = yaml_text.merged(
        yaml.safe_load(bundle_text()), {"secrets": {"aescbcencryptionsecret": "b2xkIGtleQ=="}}
    )
    key = SopsKey(tmp_path, "path_regex: talos/")
    key.encrypt("talos/talsecret.sops.yaml", yaml.safe_dump(old_bundle))
    key.encrypt("talos/talenv.sops.yaml", "SITE: walnut-grove")
    key.encrypt("talos/file.sops.yaml", "word: cedar-hollow")
    kept = key.encrypt("talos/env.sops.yaml", "machine: {env: {A: maple-ridge}}")
    own = """
    machineFiles: [{path: /var/x, op: create, content: "@file.sops.yaml"}]
    patches: ['@env.sops.yaml', 'machine: {env: {B: $SITE}}', 'machine: {time: {disabled: true}}']
    """
    with pytest.raises(Refusal, match=r"talenv\.sops\.yaml: it is encrypted with SOPS, and no key"):
        convert(SMALL + own, {"talsecret.yaml": None})
    result, again = (convert(SMALL + own, {"talsecret.yaml": None}, environment=key.environment) for _ in range(2))
    assert (result["private_files"], result["leftovers"], again["changed"]) == ([], [], False)
    secrets = "walnut-grove", "cedar-hollow", "maple-ridge", "b2xkIGtleQ==", old_bundle["cluster"]["secret"]
    assert files_with(tmp_path, *secrets) == []

    project = BareProject(tmp_path, "small", in_process=True)
    written = files_in(project.cluster_dir)
    assert written["host_patches/cp1/02-env.sops.yaml"] == kept.read_text()
    assert [name for name in written if ".sops." not in name] == ["host_patches/cp1/04-machine-time.yaml"]
    project.environment |= key.environment
    main = rendered_by_ansible(project)["cp1"].main
    assert (main["cluster"]["id"], main["cluster"]["aescbcEncryptionSecret"]) == (
        old_bundle["cluster"]["id"],
        secrets[3],
    )
    assert main["machine"]["env"] == {"A": "maple-ridge", "B": "walnut-grove"}
    assert main["machine"]["files"][0]["content"] == "word: cedar-hollow\n"


def test_an_encrypted_variable_is_followed_into_a_list_but_not_into_other_words(convert, tmp_path):
    key = SopsKey(tmp_path)
    key.encrypt("talos/talenv.sops.yaml", "SANS: walnut.example, cedar.example\nV: 42")
    own = """
    certSANs: [$SANS]
    nodeTaints: {pin: "$V:NoSchedule"}
    patches: ['[{op: add, path: /machine/env, value: {A: "142"}}]']
    """
    assert convert(SMALL + own, environment=key.environment)["leftovers"] == []
    written = files_in(tmp_path / "clusters" / "small")
    assert [name.rpartition("-")[2] for name in written if ".sops." in name] == [
        "nodeTaints.sops.yaml",
        "certSANs.sops.yaml",
    ]


def test_an_encrypted_value_that_the_inventory_needs_is_named(convert, tmp_path):
    key = SopsKey(tmp_path)
    key.encrypt("talos/talenv.sops.yaml", "VIP: 192.0.2.99")
    result = convert(SMALL.replace("192.0.2.10", "${VIP}"), environment=key.environment, talos_encrypt_secrets="sops")
    assert "inventory.yml: it holds values from talenv.sops.yaml" in str(result["leftovers"])
    assert result["private_files"] == [result["inventory"]]
    assert key.decrypt(tmp_path / "clusters" / "small" / "secrets.sops.yaml")


@pytest.mark.parametrize(
    ("talconfig", "cause"),
    [
        (
            SMALL + "domain: ${NO_DOMAIN}\npatches: ['machine: {env: {a: $NO_A}}']",
            r"(?s)NO_DOMAIN\} has no value.*NO_A",
        ),
        (SMALL + "patches: ['machine: [']", r"patches\[0\]: line 2"),
        (SMALL + "patches: []\npatches: []", "patches: it is given twice"),
        (SMALL + "  - {hostname: cp1, ipAddress: 192.0.2.12, installDisk: /dev/sda}", "2 nodes have the hostname cp1"),
        (SMALL.replace("cp1", "../cp1"), "nodes.0.hostname"),
        (SMALL.replace("    installDisk: /dev/sda\n", ""), "cp1: installDisk: it is required"),
        (SMALL.replace("controlPlane: true", "controlPlane: false"), "none is a control plane"),
        (SMALL.replace("talosVersion: v1.12.6", ""), "Add -e talos_version"),
        (SMALL.replace("v1.34.3", "1.30"), "kubernetesVersion: YAML read this as the number 1.3"),
        ("- a list", "it is not a talconfig.yaml"),
        ("", "it is not a talconfig.yaml"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_is_refused_with_its_cause_and_nothing_written(convert, tmp_path, talconfig, cause):
    with pytest.raises(Refusal, match=cause):
        convert(talconfig)
    assert [path.name for path in tmp_path.iterdir()] == ["talos"]


def test_files_with_credentials_can_be_encrypted_before_they_reach_the_disk(tmp_path):
    project = BareProject(tmp_path, "small", in_process=True)
    (tmp_path / "talconfig.yaml").write_text(SMALL + "patches: ['machine: {env: {API_TOKEN: marker}}']")
    (tmp_path / "talsecret.yaml").write_text(bundle_text())
    (tmp_path / "password").write_text("open sesame")
    variables = {"talos_import_file": "talconfig.yaml", "talos_encrypt_secrets": True}
    project.run("import_talhelper", "--vault-password-file=password", **variables)
    assert [text[:14] for text in files_in(project.cluster_dir).values()] == ["$ANSIBLE_VAULT"] * 2


def test_every_missing_file_is_named(tmp_path):
    project = BareProject(tmp_path, in_process=True)
    (tmp_path / "talconfig.yaml").write_text(SMALL + "patches: ['@one.yaml', '@two.yaml']")
    run = project.fail("import_talhelper", talos_import_file="talconfig.yaml")
    run.says("one.yaml: it cannot be read", "two.yaml: it cannot be read")
    assert not project.inventory.exists()


@pytest.mark.parametrize(
    "name", ["inventory.yml", "clusters/small/secrets.yaml", "clusters/small/group_patches/all/a.yaml"]
)
def test_a_file_in_the_way_stops_it_with_nothing_written(convert, tmp_path, name):
    write_new(tmp_path / name, "mine")
    with pytest.raises(Refusal, match=name):
        convert(SMALL)
    assert {path: text for path, text in files_in(tmp_path).items() if not path.startswith("talos/")} == {name: "mine"}


def test_a_write_that_fails_takes_the_others_back(convert, tmp_path, monkeypatch):
    def until_the_disk_is_full(path, *arguments):
        if path.name == "inventory.yml":
            raise TalosError("No space left on device")
        return write_new(path, *arguments)

    monkeypatch.setattr(output, "write_new", until_the_disk_is_full)
    with pytest.raises(TalosError, match="No space"):
        convert(SMALL + "domain: cluster.example")
    assert [path.name for path in tmp_path.iterdir()] == ["talos"]


def test_check_mode_writes_nothing_and_a_second_run_changes_nothing(convert, tmp_path):
    assert convert(SMALL, check_mode=True, talos_cluster_dir="elsewhere")["changed"] is True
    assert [path.name for path in tmp_path.iterdir()] == ["talos"]
    assert [convert(SMALL, talos_cluster_dir="elsewhere")["changed"] for _ in range(2)] == [True, False]
    assert (tmp_path / "elsewhere" / "secrets.yaml").is_file()
    assert host_variables(tmp_path)["cp1"]["talos_cluster_dir"] == "elsewhere"


def test_git_ignores_the_files_with_credentials_or_with_values_from_vault(convert, tmp_path, monkeypatch):
    vault = VaultLib([("default", VaultSecret(b"open sesame"))])
    monkeypatch.setattr(
        PlainController,
        "read",
        lambda _, path: vault.decrypt(data) if is_encrypted(data := path.read_bytes()) else data,
    )
    files = {
        "licence.yaml": vault.encrypt("machine: {nodeLabels: {licence: walnut-grove}}"),
        "registry.yaml": "machine: {registries: {config: {a.example: {auth: {username: me, password: hunter22}}}}}",
        "time.yaml": "machine: {time: {disabled: true}}",
    }
    convert(SMALL + f"patches: {[f'@./{name}' for name in files]}", files)
    git(tmp_path, "init")
    assert files_with(tmp_path / "clusters", "walnut-grove", "hunter22") == ["01-licence.yaml", "02-registry.yaml"]
    assert committable(tmp_path / "clusters" / "small") == {"group_patches/all/03-time.yaml"}
