"""Patches as people write them, through the real talosctl. No node is involved."""

import subprocess

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.offline_render import render_offline
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.lab import BIN, needs_talosctl
from support.offline import PaperCluster

pytestmark = pytest.mark.usefixtures("offline_memo")

SPELLINGS = """\
machine:
  nodeLabels: {a: on, b: 1.30, c: 0644}
  network:
    interfaces:
      - deviceSelector:
          hardwareAddr: 52:54:00:12:34:56
        dhcp: true
  kubelet:
    extraConfig: {a: "1e3", b: "08"}
  files:
    - {path: /var/a, op: create, content: a, permissions: 0o644}
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: off
hostname: chosen
"""
LITERAL = "kind: ConfigMap\ndata: {a: '{{ .Values.x }}', b: '${HOST}'}\n"
INLINE = "cluster:\n  inlineManifests:\n    - name: own\n      contents: |\n" + "".join(
    f"        {line}\n" for line in LITERAL.splitlines()
)
LINK = "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\nmtu: 9000\n"


@pytest.fixture
def cluster(tmp_path):
    return PaperCluster(tmp_path)


@pytest.fixture(scope="module")
def unpatched(tmp_path_factory):
    return PaperCluster(tmp_path_factory.mktemp("plain")).render()


def refusal(cluster, host="w1", **variables):
    with pytest.raises(Refusal) as caught:
        cluster.render(host, **variables)
    return str(caught.value)


def warnings(cluster, **variables):
    context = cluster.context(**variables)
    render_offline(context.session, [context.session.cluster.node("w1")])
    return "\n".join(context.controller.warnings)


@pytest.mark.parametrize("contract", ["v1.11", "v1.12"])
def test_our_render_equals_talosctls_alone(cluster, contract):
    texts = [SPELLINGS if contract == "v1.12" else "machine: {network: {hostname: chosen}}", INLINE, LINK]
    files = [cluster.write(f"group_patches/all/{number}.yaml", text) for number, text in enumerate(texts)]
    ours = cluster.render("cp1", talos_config_contract=contract, talos_installer_image="r.example/i:1")
    command = [BIN / "talosctl", "gen", "config", "lab", "https://192.0.2.10:6443", "-t", "controlplane", "-o", "-"]
    command += ["--with-secrets", cluster.cluster_dir / "secrets.yaml", "--with-docs=false", "--with-examples=false"]
    command += ["--talos-version", contract, "--kubernetes-version", "1.34.3", "--install-image", "r.example/i:1"]
    command += [f"--config-patch=@{file}" for file in files]
    assert ours.text == subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ours.inline_manifests["own"] == LITERAL


def test_spelling_survives_also_when_the_patch_must_be_rewritten(cluster):
    path = cluster.write("group_patches/all/a.yaml", SPELLINGS)
    as_written = cluster.render()
    assert as_written.node_labels == {"a": "on", "b": "1.30", "c": "0644"}
    assert (
        as_written.main["machine"]["network"]["interfaces"][0]["deviceSelector"]["hardwareAddr"] == "52:54:00:12:34:56"
    )
    path.write_text(SPELLINGS.replace("c: 0644}", "c: 0644, absent: {$patch: delete}}"))
    assert cluster.render() == as_written


def test_a_shared_render_equals_one_made_for_the_node_alone(cluster, unpatched):
    cluster.write("host_patches/w1/name.yaml", "apiVersion: v1alpha1\nkind: HostnameConfig\nhostname: w1\n")
    assert compare(cluster.render(), unpatched) == []


def test_patches_layer_as_group_vars_do(cluster):
    layers = [
        "group_patches/all/2.yaml",
        "group_patches/all/3.yaml",
        "group_patches/talos_worker/1.yaml",
        "host_patches/w1/0.yaml",
    ]
    for number, name in enumerate(layers):
        cluster.write(name, f"machine: {{certSANs: [n{number}.example]}}")
    cluster.write("group_patches/talos_controlplane/other.yaml", "machine: {certSANs: [other.example]}")
    config = cluster.render(
        talos_patches=["machine: {certSANs: [n4.example]}", {"machine": {"certSANs": ["n5.example"]}}]
    )
    assert config.main["machine"]["certSANs"] == [f"n{number}.example" for number in range(6)]


def test_empty_patches_and_other_files_change_nothing(cluster, unpatched):
    for name, text in {"a.yaml": "", "b.yaml": "# later", "c.yaml": "---\n", "d.json": "{}"}.items():
        cluster.write(f"group_patches/all/{name}", text)
    for name in ("README.md", "a.yaml~", "a.yaml.bak", ".a.yaml.swp", ".#a.yaml", "#a.yaml#", ".git/x.yaml"):
        cluster.write(f"group_patches/all/{name}", "debug: true")
    assert cluster.render() == unpatched


def test_files_from_any_editor_give_the_clean_result(cluster):
    first, second = "machine:\n  certSANs:\n    - a.example\n", "machine:\n  sysctls:\n    vm.swappiness: '1'\n"
    clean = cluster.render(talos_patches=[first, second, LINK, "debug: true"])
    cluster.write("group_patches/all/a.YAML", f"{first}---\n{second}".replace("\n", "\r\n").encode("utf-8-sig"))
    cluster.write("group_patches/all/b.yml", LINK.encode("utf-16"))
    cluster.write("group_patches/all/c.json", '{\r\n\t"debug": true\r\n}')
    assert cluster.render() == clean


def test_a_json6902_list_works_between_other_patches(cluster):
    cluster.write("group_patches/all/1.yaml", SPELLINGS)
    cluster.write(
        "group_patches/all/2.yaml",
        '- {op: add, path: /machine/kubelet/extraArgs, value: {rotate-server-certificates: "true"}}',
    )
    cluster.write("group_patches/all/3.yaml", "machine: {kubelet: {extraArgs: {v: '2'}}}")
    config = cluster.render()
    assert config.main["machine"]["kubelet"]["extraArgs"] == {"rotate-server-certificates": "true", "v": "2"}
    assert config.main["machine"]["kubelet"]["extraConfig"] == {"a": "1e3", "b": "08"}
    assert (config.node_labels["a"], config.hostname) == ("on", "chosen")


def test_deleting_what_a_node_lacks_does_nothing_and_deleting_what_it_has_works(cluster, unpatched):
    label = "node.kubernetes.io/exclude-from-external-load-balancers"
    deletions = [
        f"machine: {{nodeLabels: {{{label}: {{$patch: delete}}}}}}",
        "cluster: {apiServer: {admissionControl: [{name: PodSecurity, $patch: delete}]}}",
        "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth9\n$patch: delete",
        "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth9\nmtu: {$patch: delete}",
    ]
    cluster.write("group_patches/all/delete.yaml", "\n---\n".join(deletions))
    assert cluster.render() == unpatched
    controlplane = cluster.render("cp1")
    assert label not in controlplane.node_labels
    assert not controlplane.main["cluster"]["apiServer"].get("admissionControl")


def test_a_two_megabyte_inline_manifest_works(cluster):
    manifest = "kind: ConfigMap\ndata:\n" + "".join(f"  k{number}: {'x' * 100}\n" for number in range(20_000))
    config = cluster.render(
        "cp1", talos_patches=[{"cluster": {"inlineManifests": [{"name": "big", "contents": manifest}]}}]
    )
    assert config.inline_manifests["big"] == manifest


@pytest.mark.parametrize(
    ("host", "text", "words"),
    [
        ("w1", "machine: {network: {hostname: old}}", "set talos_hostname"),
        ("w1", "machine: {nodeLabels: {node-role.kubernetes.io/worker: ''}}", "refuse all of its labels"),
        (
            "w1",
            "machine: {registries: {config: {r: {auth: {pasword: marker}}}}}",
            "machine.registries.config.r.auth.pasword",
        ),
        ("w1", "machine: {registries: {config: {r: {auth: {username: u, password:marker}}}}}", "auth.password:"),
        ("w1", "machine: {sysctls: marker}", "cannot unmarshal"),
        ("w1", "machine: {nodeLabels: {'a b': c}}", 'name "a b" is invalid'),
        ("w1", "apiVersion: v1alpha1\nkind: LinkConfgi", "kind's spelling"),
        ("w1", "- {op: remove, path: /machine/nothing/here}", "operation 1 (remove /machine/nothing/here)"),
        ("w1", "cluster: {network: {podSubnets: [10.96.0.0/16]}}", "overlaps serviceSubnets 10.96.0.0/12"),
        ("w1", "cluster: {network: {serviceSubnets: [192.0.2.0/24]}}", "overlaps the node's address"),
        ("w1", "apiVersion: v1alpha1\nkind: Layer2VIPConfig\nname: 192.0.2.9\nlink: eth0", "never holds a virtual IP"),
        ("cp1", "cluster: {proxy: {disabled: true}}", "contradicts the kube-proxy mode"),
        ("cp1", "cluster: {network: {cni: {name: none}}}", "Use talos_cni instead"),
    ],
)
def test_a_bad_patch_is_refused_and_named_among_good_ones(cluster, host, text, words):
    cluster.write("group_patches/all/a.yaml", "machine: {certSANs: [a.example]}")
    cluster.write("group_patches/all/bad.yaml", text)
    cluster.write("group_patches/all/z.yaml", "machine: {nodeLabels: {z: z}}")
    message = refusal(cluster, host)
    assert f"{host}: group_patches/all/bad.yaml: " in message
    assert words in message
    assert not any(word in message for word in ("marker", "a.yaml", "z.yaml"))
    assert not (cluster.cluster_dir / "out").exists()


def test_a_file_that_would_fail_the_boot_is_blamed_on_the_patch_that_lists_it(cluster):
    for name, path in {"bad": "/etc/hello", "good": "/var/hello"}.items():
        file = f"{{op: create, path: {path}, content: x, permissions: 0o644}}"
        cluster.write(f"group_patches/all/{name}.yaml", f"machine: {{files: [{file}]}}")
    assert refusal(cluster).startswith("w1: group_patches/all/bad.yaml: machine.files[/etc/hello]: Talos creates")


def test_talosctls_errors_name_the_files_own_line_and_the_talos_that_is_needed(cluster):
    documents = [
        "apiVersion: v1alpha1\nkind: EnvironmentConfig\nvariables: {A: b}",
        "apiVersion: v1alpha1\nkind: VolumeConfig\nname: EPHEMERAL\ntrim: {enabled: true}",
        "machine:\n  sysctls: marker",
    ]
    cluster.write("host_patches/w1/a.yaml", "\n---\n".join(documents))
    first, second, third = refusal(cluster).splitlines()[1:]
    assert "talosctl v1.12.6 is too old for the kind EnvironmentConfig" in first
    assert "Use it only on nodes whose talos_version is v1.13 or later" in first
    assert "too old for the key trim.enabled, in the document at line 4" in second
    assert "talos_version is v1.14 or later" in second
    assert "a.yaml: line 11: cannot unmarshal" in third


def test_all_bad_patches_are_reported_together(cluster):
    cluster.write("group_patches/all/one.yaml", "machine: {certSAN: []}")
    cluster.write("host_patches/w1/two.yaml", "cluster: {proxi: {mode: ipvs}}")
    message = refusal(cluster)
    assert "one.yaml: Talos does not know the key machine.certSAN" in message
    assert "two.yaml: Talos does not know the key cluster.proxi" in message


def test_ambiguous_values_are_applied_as_written_with_a_warning(cluster):
    file = "{path: /var/a, op: create, content: 'echo ${SHELL_OWN}', permissions: 644}"
    cluster.write(
        "host_patches/w1/a.yaml",
        f"machine:\n  files: [{file}]\n  registries: {{config: {{r: {{auth: {{password: '${{TOKEN}}'}}}}}}}}",
    )
    disks = "machine: {disks: [{device: /dev/sdb, partitions: [{mountpoint: /data}]}]}"
    said = warnings(cluster, talos_patches=[{"machine": {"nodeLabels": {"mode": True}}}, disks])
    assert "talos_patches[1]: machine.disks[0].partitions[0].mountpoint: outside /var" in said
    assert "host_patches/w1/a.yaml: machine.files[0].permissions: 644 is read as a decimal" in said
    assert "host_patches/w1/a.yaml: machine.registries.config.r.auth.password: it holds a ${...}" in said
    assert "talos_patches[0]: machine.nodeLabels.mode: Ansible read it as True" in said
    assert "files[0].content" not in said
    machine = cluster.render().main["machine"]
    assert (machine["files"][0]["permissions"], machine["registries"]["config"]["r"]["auth"]["password"]) == (
        644,
        "${TOKEN}",
    )


def test_patches_that_no_host_gets_are_pointed_out(cluster):
    cluster.write("group_patches/wokers/a.yaml", "debug: true")
    assert "group_patches/wokers: the inventory has no such group" in warnings(cluster)
    assert "Did you mean talos_worker?" in warnings(cluster)
    for name in ("group_patch/all/a.yaml", "host_patches/w1/a.yaml.txt"):
        cluster.write(name, "debug: true")
    assert all(words in warnings(cluster) for words in ("Did you mean group_patches?", "a.yaml.txt: this file is not"))
    cluster.write("host_patches/W1/a.yaml", "debug: true")
    cluster.write("group_patches/loose.yaml", "debug: true")
    assert all(
        words in refusal(cluster) for words in ("Did you mean w1?", "loose.yaml: it is outside any group's folder")
    )


def test_a_workers_taint_gets_a_warning(cluster):
    assert "may not taint itself" in warnings(cluster, talos_patches=["machine: {nodeTaints: {a: 'b:NoSchedule'}}"])


def test_a_contract_newer_than_the_named_talosctl_is_refused(cluster):
    said = refusal(
        cluster, talos_config_contract="v1.14", talos_version="v1.14.0", talos_talosctl=str(BIN / "talosctl")
    )
    assert "is talosctl v1.12.6, and rendering contract v1.14 needs talosctl v1.14 or later" in said


def test_a_patch_chooses_a_kubernetes_images_repository_but_not_its_version(cluster):
    cluster.write("group_patches/all/mirror.yaml", "machine: {kubelet: {image: 'mirror.example/kubelet:v1.35.0-fat'}}")
    assert cluster.render().images["kubelet"] == "mirror.example/kubelet:v1.34.3-fat"
    assert "mirror.yaml: the tag of the kubelet image follows talos_kubernetes_version" in warnings(cluster)


def test_the_stage_must_be_stated_once_gitops_exists(cluster):
    (cluster.cluster_dir / "gitops").mkdir()
    assert "talos_render_stage" in refusal(cluster)
    assert isinstance(cluster.render(talos_render_stage="joined"), MachineConfig)


def test_a_plain_patch_may_embed_a_manifest_that_sops_has_encrypted(cluster):
    manifest = "kind: Secret\ndata: {a: 'ENC[AES256_GCM,data:x]'}\nsops:\n  version: 3.9.0\n"
    patch = {"cluster": {"inlineManifests": [{"name": "own", "contents": manifest}]}}
    cluster.write("host_patches/cp1/own.yaml", yaml_text.dump(patch))
    assert cluster.render("cp1").inline_manifests == {"own": manifest}


@needs_talosctl(14)
def test_an_encryption_entry_is_refused_beside_the_generated_one_and_replaces_it_after_a_deletion(tmp_path):
    paper = PaperCluster(tmp_path, talos_version="v1.14.0", talos_config_contract="v1.14")
    head = "apiVersion: v1alpha1\nkind: KubeEtcdEncryptionConfig\n"
    own = f"{head}config: {{resources: [{{resources: [secrets], providers: [{{identity: {{}}}}]}}]}}\n"
    paper.write("host_patches/cp1/own.yaml", own)
    with pytest.raises(Refusal, match=r"own\.yaml: KubeEtcdEncryptionConfig: it lists secrets twice"):
        paper.render("cp1")
    paper.write("host_patches/cp1/own.yaml", f"{head}$patch: delete\n---\n{own}")
    (entry,) = paper.render("cp1").documents["KubeEtcdEncryptionConfig"]["config"]["resources"]
    assert entry["providers"] == [{"identity": {}}]
