"""An import renders what talhelper does, or names the difference. With the real one at hand, that is compared too."""

import random

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import dig
from ansible_collections.bronze.talos.plugins.module_utils._clients.files import write_new
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK, Schematic
from support.migration import host_variables, migrate, rendered
from support.offline import bundle_text
from support.peers import differences_from_peer, has_peer

pytestmark = pytest.mark.usefixtures("offline_memo")

HEAD = """\
clusterName: small
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
endpoint: https://192.0.2.10:6443
"""
NODE = "nodes:\n- hostname: cp1\n  ipAddress: 192.0.2.11\n  controlPlane: true\n  installDisk: /dev/sda\n"
KEY = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAEA="
ROLES = "controlPlane: {certSANs: [api.example], patches: ['cluster: {proxy: {disabled: true}}']}\n"
SCRIPT = "kind: ConfigMap\n# Not $THIS.\ndata:\n    run: |\n        # at ${SITE}\n        cd $_\nlist:\n- [a, 'b']\n"
STOCK_IMAGE = f"factory.talos.dev/metal-installer/{STOCK.id}:v1.12.6"
# Each: what follows the node's fields, other files, the values that it gives, and the words that name a difference.
CASES = {
    "a switch without a list": (
        f"  overridePatches: true\n  overrideMachineCertSANs: true\n{ROLES}",
        {},
        {"cluster.proxy.disabled": True, "machine.certSANs": ["api.example"]},
        "",
    ),
    "a switch with an empty list": (
        f"  overridePatches: true\n  patches: []\n{ROLES}",
        {},
        {"cluster.proxy.disabled": None},
        "",
    ),
    "a default that is spelt out": (
        "  machineSpec: {mode: metal}\ncontrolPlane: {machineSpec: {secureboot: true}}",
        {},
        {"machine.install.image": STOCK_IMAGE},
        "",
    ),
    "dollars in talenv": (
        "patches:\n- |\n  machine: {env: {A: '${A}', B: '${B}', C: '${C}', D: '${D}'}}",
        {"talenv.yaml": "A: robot\\$CI # note\nB: abc$DEFxyz\nC: \"$A\\\\\\t\"\nD: '$A'"},
        {"machine.env": {"A": "robot$CI", "B": "abcxyz", "C": "robot$CI\\t", "D": "$A"}},
        "",
    ),
    "a variable in a flow list": (
        "  certSANs: [$SANS]",
        {"talenv.yaml": "SANS: a.example, b.example"},
        {"machine.certSANs": ["a.example", "b.example"]},
        "",
    ),
    "numbers as text": (
        "  installDiskSelector: {serial: 0012}\n  nodeLabels: {a: 01, b: 1.10, c: True, d: '01', e: 1_000, f: 08}",
        {},
        {
            "machine.nodeLabels": {"a": "1", "b": "1.1", "c": "true", "d": "01", "e": "1000", "f": "8"},
            "machine.install.diskSelector": {"serial": "10"},
        },
        "",
    ),
    "an installer's own tag": (
        "imageFactory: {installerURLTmpl: 'registry.example/installer:{{.Version}}-zfs'}",
        {},
        {"machine.install.image": "registry.example/installer:v1.12.6-zfs"},
        "does not follow talos_version",
    ),
    "no boot loader": (
        "  schematic: {customization: {bootloader: None}}",
        {},
        {"machine.install.image": STOCK_IMAGE},
        "",
    ),
    "a key to replace that is absent": (
        "patches: ['[{op: replace, path: /cluster/allowSchedulingOnControlPlanes, value: true}]']",
        {},
        {"cluster.allowSchedulingOnControlPlanes": True},
        "",
    ),
    "a peer's host name": (
        f"  networkInterfaces:\n  - interface: wg0\n    wireguard:\n      privateKey: {KEY}\n"
        f"      peers: [{{publicKey: {KEY}, endpoint: 'vpn.example:51820', allowedIPs: [198.51.100.0/24]}}]",
        {},
        {},
        "wireguard.peers[0].endpoint",
    ),
    "a file that is filled in": (
        "  machineFiles: [{path: /var/a, op: create, permissions: 0o644, content: '@a.yaml'}]",
        {"a.yaml": SCRIPT, "talenv.yaml": "SITE: home"},
        {
            "machine.files": [
                {
                    "path": "/var/a",
                    "op": "create",
                    "permissions": 0o644,
                    "content": "kind: ConfigMap\ndata:\n  run: |\n    # at home\n    cd $_\nlist:\n  - [a, 'b']\n",
                }
            ]
        },
        "",
    ),
    "a file that is no YAML": (
        "  machineFiles: [{path: /var/a, op: create, content: '@a.env'}]",
        {"a.env": "A=1\nB=2\n"},
        {},
        "a.env is read as YAML, which joins its lines",
    ),
    "an image that a patch sets": (
        "patches: ['machine: {install: {image: registry.example/zfs:v1.12.6}}']",
        {},
        {"machine.install.image": "registry.example/zfs:v1.12.6"},
        "The inventory now names the same image",
    ),
}


def imported(directory, talconfig, files=None):
    for name, text in {"talconfig.yaml": talconfig, "talsecret.yaml": bundle_text(), **(files or {})}.items():
        write_new(directory / "talos" / name, text)
    return migrate(directory, "talhelper", talos_import_file="talos/talconfig.yaml")["leftovers"]


@pytest.mark.parametrize("name", CASES)
def test_it_renders_as_talhelper_does(tmp_path, name):
    text, files, values, words = CASES[name]
    # talhelper takes JSON6902 only for a config of one document.
    head = HEAD.replace("v1.12.6", "v1.11.5") if "op: replace" in text else HEAD
    leftovers, configs = imported(tmp_path, head + NODE + text, files), rendered(tmp_path)
    assert {path: dig(configs["cp1"].main, *path.split(".")) for path in values} == values
    assert [words in line for line in leftovers] == [True] * bool(words)
    if "a patch sets" in name:
        assert host_variables(tmp_path)["cp1"]["talos_installer_image"] == "registry.example/zfs"
    if has_peer("talhelper"):
        assert differences_from_peer("talhelper", tmp_path / "talos", configs) == {}


def test_a_pinned_kubelet_is_named_once_by_the_file_that_is_written(tmp_path):
    patch = "patches: ['machine: {kubelet: {image: ghcr.io/siderolabs/kubelet:v1.34.1}}']"
    (line,) = imported(tmp_path, HEAD + NODE + patch)
    assert "v1.34.1 is ignored" in line
    assert (tmp_path / "clusters" / "small" / line.partition(":")[0]).is_file()


def test_talos_1_14_is_named_as_a_difference_that_no_talosctl_mends(tmp_path):
    (line,) = imported(tmp_path, HEAD.replace("v1.12.6", "v1.14.0-alpha.2") + NODE)
    assert "the configs differ: talhelper writes the documents of an alpha" in line
    assert "talosctl" not in line


AMBIGUOUS = """on y No ~ null 1 -1 1.5 1e3 0x1F 0o17 1_000 12:30 2026-01-02 .inf << = - -a ? a:b a,b [a] {a} *a &a
    !a %a @a `a` 'a' "a" a'b # a#b é 1.2.3 + . 1e 0b2 console=ttyS0,115200""".split()


def generated_schematic(chance):
    words = [*AMBIGUOUS, "", " a", "a ", "a: b", "a #b", "two\nlines", "ends\n", "a\tb"]
    customization = {
        "extraKernelArgs": chance.sample(words, 12),
        "meta": [{"key": chance.choice([0, 10]), "value": chance.choice(words)}],
        "bootloader": chance.choice(["none", "GRUB", "sd-boot"]),
    }
    options = {chance.choice(AMBIGUOUS[:5]): chance.choice(words), "b": chance.choice([1, True, ["x"], {}])}
    overlay = {"image": "siderolabs/sbc-raspberrypi", "name": chance.choice(["", "rpi_generic"]), "options": options}
    return {"customization": customization, **({"overlay": overlay} if chance.random() < 0.5 else {})}


def generated_fields(chance, label):
    """What a node or a role may say."""
    address = f"198.51.100.{chance.randrange(1, 99)}/24"
    device = {
        "interface": "eth0",
        "addresses": [address],
        "routes": [{"network": "0.0.0.0/0", "gateway": "198.51.100.254"}],
    }
    bond = {"interface": "bond0", "bond": {"mode": "active-backup", "interfaces": ["eth1", "eth2"]}, "dhcp": True}
    vlan = {"deviceSelector": {"driver": "igb"}, "mtu": 9000, "vlans": [{"vlanId": 7, "dhcp": True}]}
    fields = {
        "nodeLabels": chance.choice([{}, {"from": label, "n": chance.choice([1.10, 7, True, "007"])}]),
        "nodeAnnotations": {"note": chance.choice(AMBIGUOUS), "site": "${SITE}"},
        "certSANs": chance.choice([[], [f"{label}.example"]]),
        "patches": chance.choice([[], [f"machine: {{env: {{WHO: {label}}}}}"], ["@sysctl.yaml"]]),
        "nameservers": chance.choice([[], ["192.0.2.53"]]),
        "disableSearchDomain": chance.random() < 0.5,
        "kernelModules": [{"name": label, "parameters": ["a=1"]}],
        "networkInterfaces": chance.sample([device, bond, vlan], chance.randrange(3)),
        "machineSpec": chance.choice([{}, {"mode": "metal"}, {"secureboot": True}, {"useUKI": True}]),
        "machineFiles": [{"path": "/var/a", "op": "create", "content": chance.choice(["@a.yaml", "$$HOME\n"])}],
        "schematic": generated_schematic(chance),
    }
    return {key: value for key, value in fields.items() if chance.random() < 0.5}


@pytest.mark.skipif(not has_peer("talhelper"), reason="LAB_PROGRAMS has no talhelper")
@pytest.mark.parametrize("seed", range(12))
def test_a_generated_project_renders_as_in_talhelper(tmp_path, seed):
    chance = random.Random(seed)
    nodes = [
        {"hostname": f"n{number}", "ipAddress": f"192.0.2.{number + 20}", "controlPlane": not number}
        | {"installDisk": "/dev/sda", "overridePatches": chance.random() < 0.4, "noSchematicValidate": True}
        | {"overrideMachineCertSANs": chance.random() < 0.4, **generated_fields(chance, f"n{number}")}
        for number in range(3)
    ]
    roles = {role: generated_fields(chance, role.lower()) for role in ("controlPlane", "worker")}
    project = {"nodes": nodes, **roles, "patches": chance.choice([[], ["machine: {env: {WHO: all}}"]])}
    files = {"talenv.yaml": "SITE: home", "a.yaml": SCRIPT, "sysctl.yaml": "machine: {sysctls: {a: '${SITE}'}}"}
    head = HEAD.replace("v1.12.6", chance.choice(["v1.11.5", "v1.12.6"]))
    leftovers = imported(tmp_path, head + yaml.safe_dump(project), files)
    assert [line for line in leftovers if "noSchematicValidate" not in line] == []
    assert differences_from_peer("talhelper", tmp_path / "talos", rendered(tmp_path)) == {}


def test_a_schematic_is_written_as_the_factory_writes_it():
    arguments = ["", "1_000", "12:30", "=", "<<", "a: b", "-a", "2026-01-02"]
    schematic = Schematic.model_validate({"overlay": {"image": "a"}, "customization": {"extraKernelArgs": arguments}})
    assert [line.strip().removeprefix("- ") for line in schematic.text.splitlines()] == [
        *("overlay:", "image: a", 'name: ""', "customization:", "extraKernelArgs:"),
        *('""', '"1_000"', "'12:30'", "=", "'<<'", "'a: b'", "-a", '"2026-01-02"'),
    ]
