"""topf projects, converted and rendered by Ansible. With the real topf at hand, the two are compared."""

import random
from pathlib import Path

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._clients.files import write_new
from support.migration import BareProject, files_in, host_variables, migrate, rendered_by_ansible
from support.offline import bundle_text
from support.peers import differences_from_peer, has_peer
from support.repository.sops import SopsKey, files_with

pytestmark = pytest.mark.usefixtures("offline_memo")

CONFIG = """\
clusterName: grove
clusterEndpoint: https://192.0.2.10:6443
kubernetesVersion: 1.34.3
talosVersion: 1.12.6
data: {region: north, fast: true, zones: [b, a], sizes: {b: 2, a: 1}, values: kept}
nodes:
  - {host: oak, ip: 192.0.2.11, role: control-plane, data: {disk: /dev/sdb}}
  - {host: elm, ip: 192.0.2.21, role: worker, secureboot: true, data: {disk: /dev/sda, gpu: true}}
"""
FILES = {
    "all/01-install.yaml.tpl": "machine:\n  install:\n    disk: {{ .Node.Data.disk }}\n",
    "all/02-name.yaml.tpl": "apiVersion: v1alpha1\nkind: HostnameConfig\nauto: 'off'\nhostname: {{ .Node.Host }}\n",
    "control-plane/more/schedule.yml": "cluster: {allowSchedulingOnControlPlanes: true}\n---\n",
    "node/elm/labels.yaml": "machine: {nodeLabels: {firmware: 1.10}}",
}
# An action, and what it gives on oak.
ACTIONS = {
    "{{ .Data.region | upper }}-{{ .Node.Role }}": "NORTH-control-plane",
    '{{ .Data.fast }} {{ eq .Node.Role "worker" }} {{ .Data.values }}': "true false kept",
    "{{ .ClusterName }} {{ $.KubernetesVersion }} {{ .Node.IP }}": "grove 1.34.3 192.0.2.11",
    '{{ index .Node.Data "gpu" | default "none" }}': "none",
    '{{ if hasKey .Node.Data "gpu" }}a{{ else if and .Data.fast (not false) }}b{{ else }}c{{ end }}': "b",
    "{{ range .Data.zones }}<{{ . }}>{{ end }}{{ range $i, $z := .Data.zones }}{{ $i }}{{ $z }}{{ end }}": "<b><a>0b1a",
    "{{ range $k, $v := .Data.sizes }}{{ $k }}={{ add $v 1 }} {{ end }}!": "a=2 b=3 !",
    "{{ range .Data.sizes }}{{ . }}{{ end }}": "12",
    "{{ with .Data.sizes }}{{ .a }}{{ $.Data.region }}{{ end }}{{/* none */}} {% {# x": "1north {% {# x",
    '{{ $all := join "," .Data.zones }}{{ printf "%s/%02d" $all (len .Data.zones) | b64enc }}': "YixhLzAy",
    '{{ env "SITE" | trimPrefix "ho" | quote }} {{ replace "." "-" `a.b` | squote }}': "\"me\" 'a-b'",
    '{{ quote "a&<é" }} {{ toJson .Data.sizes }} {{ add "10" 1 }}': '"a&<é" {"a":1,"b":2} 11',
    "{{ range $i, $z := .Data.zones }}{{ index $.Data.zones $i }}{{ end }}": "ba",
    "a {{- .Data.region -}} \n        b{{ if true }}\n      c{{ end }}": "anorthb\nc",
}


def annotating(actions):
    lines = (f"    n{number}: |-\n      {action}\n" for number, action in enumerate(actions))
    return f"machine:\n  nodeAnnotations:\n{''.join(lines)}"


def project_in(directory, files):
    for name, text in {"topf.yaml": CONFIG, "secrets.yaml": bundle_text(), **FILES, **files}.items():
        if text is not None:
            write_new(directory / "talos" / name, text)
    project = BareProject(directory, "grove", in_process=True)
    project.environment["SITE"] = "home"
    return project


def imported(project, **environment):
    environment["SITE"] = "home"
    return migrate(project.directory, "topf", talos_import_file="talos/topf.yaml", environment=environment)


def assert_like_topf(project, configs, **environment):
    if has_peer("topf"):
        assert (
            differences_from_peer("topf", project.directory / "talos", configs, {"SITE": "home", **environment}) == {}
        )


def test_templates_stay_templates_and_ansible_renders_what_topf_does(tmp_path):
    optional = '{{ if env "UNSET" -}}\nmachine: {env: {A: {{ env "UNSET" }} }}\n{{- end }}\n'
    project = project_in(tmp_path, {"all/03-notes.yaml.tpl": annotating(ACTIONS), "worker/maybe.yaml.tpl": optional})
    project.run("import_topf", talos_import_file="talos/topf.yaml").says("Nothing was left out")
    assert list(files_in(project.cluster_dir)) == [
        ".gitignore",
        *(f"group_patches/all/0{name}.yaml.j2" for name in ("1-01-install", "2-02-name", "3-03-notes")),
        "group_patches/talos_controlplane/01-schedule.yaml",
        "group_patches/talos_worker/01-maybe.yaml.j2",
        "host_patches/elm/01-labels.yaml",
        "secrets.yaml",
    ]
    configs = rendered_by_ansible(project)
    notes = configs["oak"].main["machine"]["nodeAnnotations"]
    assert [notes[f"n{number}"] for number in range(len(ACTIONS))] == list(ACTIONS.values())
    assert (configs["elm"].hostname, configs["elm"].node_labels) == ("elm", {"firmware": "1.1"})
    assert "metal-installer-secureboot" in configs["elm"].main["machine"]["install"]["image"]
    assert host_variables(tmp_path)["oak"]["talos_install_disk"] == "/dev/sdb"
    assert_like_topf(project, configs)


def test_encrypted_data_reaches_neither_the_inventory_nor_a_plain_patch(tmp_path):
    key = SopsKey(tmp_path)
    project = project_in(tmp_path, {"topf.yaml": None, "secrets.yaml": None})
    key.encrypt("talos/topf.yaml", CONFIG.replace("north", "north, kind: walnut-grove"), "--encrypted-regex=^kind$")
    bundle = key.encrypt("talos/secrets.yaml", bundle_text())
    key.encrypt("talos/worker/env.yaml", "machine: {env: {A: maple-ridge}}")
    write_new(tmp_path / "talos" / "all" / "word.yaml.tpl", annotating(["{{ .Data.kind | b64enc }}"]))
    assert imported(project, **key.environment)["leftovers"] == []
    assert files_with(tmp_path, "walnut-grove", "d2FsbnV0LWdyb3Zl", "maple-ridge") == []
    assert (project.cluster_dir / "secrets.sops.yaml").read_text() == bundle.read_text()
    project.environment |= key.environment
    configs = rendered_by_ansible(project)
    assert configs["elm"].main["machine"]["nodeAnnotations"] == {"n0": "d2FsbnV0LWdyb3Zl"}
    assert_like_topf(project, configs, **key.environment)


def test_a_rule_that_would_leave_a_changed_secret_readable_is_refused(tmp_path):
    key = SopsKey(tmp_path, "encrypted_regex: ^word$")
    project = project_in(tmp_path, {"topf.yaml": None, "all/a.yaml.tpl": annotating(["{{ .Data.op.word | b64enc }}"])})
    key.encrypt("talos/topf.yaml", CONFIG.replace("north", "north, op: {word: walnut}"), "--encrypted-regex=^word$")
    with pytest.raises(Refusal, match="would leave secrets readable"):
        imported(project, **key.environment)


def test_what_go_prints_otherwise_is_rendered_for_each_host_and_the_environment_counts_as_secret(tmp_path):
    action = '{{ printf "%v" .Data.fast }} {{ env "WORD" }}'
    result = imported(project_in(tmp_path, {"node/oak/a.yaml.tpl": annotating([action])}), WORD="walnut-grove")
    (path,) = (Path(each) for each in result["private_files"] if "host_patches" in each)
    assert "true walnut-grove" in path.read_text()


@pytest.mark.parametrize("action", ["{{ .Node.IP.Is4 }}", "{{ $a := 1 }}{{ if true }}{{ $a := 2 }}{{ end }}{{ $a }}"])
def test_a_template_that_would_mean_something_else_is_named(tmp_path, action):
    (line,) = imported(project_in(tmp_path, {"all/a.yaml.tpl": annotating([action])}))["leftovers"]
    assert "cannot translate" in line


def test_what_cannot_be_carried_over_is_named(tmp_path):
    files = {
        "topf.yaml": f"{CONFIG}nodesProvider: ./nodes\nsecretsProvider: ./vault\ncolour: red\n",
        "all/random.yaml.tpl": annotating(["{{ randAlpha 5 }}"]),
        "all/vault.yaml": "machine: {env: {A: 'ref+vault://a/b'}}",
    }
    leftovers = imported(project_in(tmp_path, files))["leftovers"]
    subjects = ["colour", "nodesProvider", "the secrets bundle", "all/random.yaml.tpl", "all/vault.yaml"]
    assert [line.partition(":")[0] for line in leftovers] == subjects
    assert "the function randAlpha" in leftovers[3]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"all/a.yaml.tpl": "a: {{ .Data.regoin }}"}, r"all/a\.yaml\.tpl: the template fails: .*regoin"),
        ({"all/01-install.yaml.tpl": "{{ toYaml .Data }}"}, "(?s)no patch gives it a disk.*the function toYaml"),
        ({"topf.yaml": CONFIG.replace("role: worker", "role: minion")}, r"nodes\.1\.role"),
        ({"topf.yaml": CONFIG.replace("elm", "oak")}, "2 nodes have the hostname oak"),
        ({"topf.yaml": CONFIG.replace("1.12.6", "latest")}, "talosVersion"),
        ({"topf.yaml": "- a list"}, "it is not a topf.yaml"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_nothing_written(tmp_path, files, cause):
    project = project_in(tmp_path, files)
    with pytest.raises(Refusal, match=cause):
        imported(project)
    assert not project.inventory.exists()
    assert not project.cluster_dir.exists()


@pytest.mark.skipif(not has_peer("topf"), reason="LAB_PROGRAMS has no topf")
@pytest.mark.parametrize("seed", range(4))
def test_a_generated_project_renders_as_in_topf(tmp_path, seed):
    chance, config = random.Random(seed), yaml.safe_load(CONFIG)
    choices = {
        "platform": "nocloud",
        "factory": "factory.example",
        "schematicId": "@image.yaml.tpl",
        "secureboot": True,
    }
    for part in (config, *config["nodes"]):
        part |= {key: value for key, value in choices.items() if chance.random() < 0.4}
    config["nodes"][1] |= chance.choice([{}, {"talosVersion": "v1.12.7"}])
    actions = [*ACTIONS, "{{ .SchematicID }}", "{{ .TalosVersion }}", "{{ .Data.zones }} {{ .Data.sizes }}"]
    actions += ['{{ printf "%v" .Data.fast }} {{ squote .Data.fast }}', '{{ toJson "a&b" }}']
    folders = ("all", "control-plane", "worker", "node/oak", "node/elm")
    files = {f"{folder}/{chance.choice('0z')}.yaml.tpl": annotating(chance.sample(actions, 4)) for folder in folders}
    files["image.yaml.tpl"] = "customization:\n  extraKernelArgs:\n    - name={{ .Node.Host }}\n"
    project = project_in(tmp_path, {"topf.yaml": yaml.safe_dump(config), **files})
    assert imported(project)["leftovers"] == []
    assert_like_topf(project, rendered_by_ansible(project))
