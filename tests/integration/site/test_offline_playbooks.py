"""secrets.yml, render.yml and the filters through ansible-playbook. No node is involved."""

import json
import stat
import subprocess

import pytest

from support.lab import BIN
from support.offline import VARIABLES, PaperCluster, bundle_text

pytestmark = pytest.mark.usefixtures("offline_memo")

STRIPPING_HEADER = "#jinja2: lstrip_blocks: True"
# The spaces before their tags break the first, and shift a line of text in the second.
INDENTED_IN_MAPPING = "machine:\n  sysctls:\n    a: b\n    {% if true %}\n    c: d\n    {% endif %}\n"
INDENTED_IN_TEXT = "machine:\n  env:\n    A: |\n      b\n      {% if true %}\n      {{ 'c' }}\n{% endif %}\n"


@pytest.fixture
def cluster(tmp_path):
    return PaperCluster(tmp_path)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_bundle_is_created_once_and_vault_and_variable_give_the_same_configs(cluster):
    secrets, password = cluster.cluster_dir / "secrets.yaml", cluster.directory / "password"
    secrets.unlink()
    password.write_text("open sesame")
    vault = ("--vault-password-file", str(password))
    cluster.fail("secrets", talos_encrypt_secrets=True).says("no Vault password")
    assert not secrets.exists()

    cluster.run("secrets", *vault, talos_encrypt_secrets=True)
    created = secrets.read_bytes()
    assert created.startswith(b"$ANSIBLE_VAULT")
    assert mode(secrets) == 0o600
    cluster.fail("secrets").says("no password that opens it")
    assert secrets.read_bytes() == created

    cluster.run("render", *vault).says("assuming that", "booted the stock image")
    from_vault = cluster.config("cp1")
    assert (mode(cluster.cluster_dir / "out"), mode(cluster.cluster_dir / "out" / "configs" / "cp1.yaml")) == (
        0o700,
        0o600,
    )
    assert (cluster.cluster_dir / "out" / ".gitignore").read_text() == "*\n"
    assert (cluster.cluster_dir / "out" / "userdata" / "cp1").read_text() == from_vault.text

    view = [BIN / "ansible-vault", "view", *vault, secrets]
    plain = subprocess.run(
        view, env=cluster.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True
    ).stdout
    secrets.unlink()
    (cluster.directory / "elsewhere.yaml").write_bytes(plain)
    cluster.set(talos_secrets="{{ lookup('file', inventory_dir ~ '/elsewhere.yaml') | from_yaml }}")
    assert cluster.run("render").changed == set()


def test_templates_see_each_hosts_variables_and_other_patches_stay_literal(cluster):
    cluster.set(rack="{{ inventory_hostname }}-rack", names=["a", "b"], unset="{{ none }}")
    template = "machine:\n  nodeLabels:\n    rack: {{ rack | lower ~ unset | default('', true) }}\n"
    template += "{% for name in names %}\n    {{ name }}: {{ loop.index -}}  \n0\n{% endfor %}\n"
    cluster.write("group_patches/all/labels.yaml.j2", template)
    cluster.write("group_patches/all/literal.yaml", "machine: {nodeAnnotations: {a: '{{ .Values.x }} ${HOST}'}}")
    cluster.write("group_patches/all/value.j2", "{{ {'machine': {'certSANs': [ansible_host]}} }}")
    cluster.write("host_patches/w1/mapping.yaml.j2", f"{STRIPPING_HEADER}\n{INDENTED_IN_MAPPING}")
    cluster.write("host_patches/w1/stripped.yaml.j2", f"{STRIPPING_HEADER}\n{INDENTED_IN_TEXT}")
    cluster.write("host_patches/w2/shifted.yaml.j2", INDENTED_IN_TEXT)
    run = cluster.run("render").says("shifted.yaml.j2: the spaces before the {% %} tag at line 5", STRIPPING_HEADER)
    assert run.text.count("the spaces before") == 1
    assert cluster.config("w1").main["machine"]["sysctls"] == {"a": "b", "c": "d"}
    assert cluster.config("w1").main["machine"]["env"] == {"A": "b\nc\n"}
    assert cluster.config("w2").node_labels == {"rack": "w2-rack", "a": "10", "b": "20"}
    assert cluster.config("w1").main["machine"]["nodeAnnotations"] == {"a": "{{ .Values.x }} ${HOST}"}
    assert cluster.config("w1").main["machine"]["certSANs"] == ["192.0.2.21"]


def test_template_errors_name_file_and_cause_and_nothing_is_written(cluster):
    cluster.set("w1", nothing="{{ none }}")
    cluster.write("host_patches/w1/null.yaml.j2", "machine:\n  nodeLabels: {a: '{{ nothing }}'}")
    cluster.write("host_patches/w1/joined.yaml.j2", "machine: {certSANs: [{{ 'a-' ~ nothing }}]}")
    cluster.write("host_patches/w2/undefined.yaml.j2", "machine: {nodeLabels: {a: '{{ nowhere }}'}}")
    cluster.write("host_patches/cp1/syntax.yaml.j2", "machine:\n  nodeLabels:\n    a: {{ 1 + }}")
    cluster.write("host_patches/cp1/indented.yaml.j2", INDENTED_IN_MAPPING)
    run = cluster.fail("render").says(
        "indented.yaml.j2: once rendered, line 4:",
        STRIPPING_HEADER,
        "null.yaml.j2",
        "a value at line 2 is null",
        "joined.yaml.j2",
        "a value at line 1 is null",
        "undefined.yaml.j2",
        "'nowhere' is undefined",
    )
    run.says("cp1: host_patches/cp1/syntax.yaml.j2: line 3:")
    assert not (cluster.cluster_dir / "out").exists()


def test_user_data_that_fails_for_one_host_still_reaches_the_others(cluster):
    template = cluster.directory / "userdata.j2"
    template.write_text("{{ host }} {{ cluster_id | length }} {{ requirements[0].values[0] }}\n{{ machine_config }}")
    cluster.set(
        talos_userdata_template_file=str(template),
        talos_userdata_requirements=[{"key": "zone", "operator": "In", "values": ["a"]}],
    )
    cluster.set("w1", talos_userdata_requirements=[])
    cluster.set("w2", talos_userdata_template="the text wins on {{ host }}")
    cluster.fail("render").says("All other hosts have their user data", "w1:")
    userdata = cluster.cluster_dir / "out" / "userdata"
    assert (userdata / "cp1").read_text() == f"cp1 44 a\n{cluster.config('cp1').text}"
    assert (userdata / "w2").read_text() == "the text wins on w2"
    assert not (userdata / "w1").exists()


def test_inventory_mistakes_are_all_reported_and_a_misspelt_group_is_noticed(cluster):
    cluster.set(talos_cilium_version=1.20, talos_install_disk=None, talos_kubernetes_verison="v1.34.3")
    cluster.fail("render").says(
        "3 problems", "talos_cilium_version", "talos_install_disk", "Did you mean talos_kubernetes_version?"
    )
    cluster.add_host("talos_workers", "w3")
    cluster.fail("render").says("group talos_workers", "Did you mean talos_worker?")


@pytest.mark.parametrize("playbook", ["plan", "upgrade"])
def test_an_inventory_that_does_not_parse_fails_the_run(cluster, playbook):
    cluster.inventory.write_text("all:\n\tvars: {}")
    cluster.fail(playbook).says("the inventory: it has no host in the groups")


def test_hosts_may_be_named_by_their_addresses(cluster):
    groups = {"talos_controlplane": {"hosts": {"192.0.2.11": None}}, "talos_worker": {"hosts": {"192.0.2.21": None}}}
    cluster.inventory.write_text(
        json.dumps({"all": {"vars": {**VARIABLES, "talos_cni": "flannel"}, "children": groups}})
    )
    cluster.run("render")
    assert cluster.config("192.0.2.21").hostname is None


def test_the_filters(cluster):
    expressions = {
        "id": "{} | bronze.talos.schematic_id(extensions=['iscsi-tools', 'util-linux-tools'])",
        "image": "{} | bronze.talos.installer_image('1.12.6', secure_boot=true)",
        "values": "{'debug': {'enabled': true}} | bronze.talos.cilium_values(tunnel='geneve')",
        "redacted": "lookup('file', 'clusters/lab/secrets.yaml') | bronze.talos.redact | from_yaml",
        "userdata": "'config' | bronze.talos.userdata(lookup('file', 'u.j2'), host='h')",
    }
    (cluster.directory / "u.j2").write_text("{{ host }}: {{ machine_config }}")
    (cluster.directory / "escape.j2").write_text("{{ host.__class__.__mro__ }}")
    results = cluster.directory / "results.json"
    tasks = [
        {"set_fact": {"results": {name: f"{{{{ {each} }}}}" for name, each in expressions.items()}}},
        {"copy": {"content": "{{ results | to_json }}", "dest": str(results)}},
        {"debug": {"msg": "{{ '' | bronze.talos.userdata(lookup('file', 'escape.j2')) }}"}, "ignore_errors": True},
        {"debug": {"msg": "{{ {'k8sServiceHost': 'auto'} | bronze.talos.cilium_values }}"}, "ignore_errors": True},
    ]
    cluster.run(cluster.play(tasks, hosts="localhost")).says("is unsafe", "k8sServiceHost: auto reads the ConfigMap")
    found = json.loads(results.read_text())
    assert found["id"] == "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245"
    assert found["image"].startswith("factory.talos.dev/metal-installer-secureboot/376567988ad3")
    assert (found["values"]["tunnelProtocol"], found["values"]["debug"]["enabled"]) == ("geneve", True)
    assert found["redacted"]["certs"]["os"]["key"] == found["redacted"]["secrets"]["bootstraptoken"] == "<redacted>"
    assert found["redacted"]["certs"]["os"]["crt"] in bundle_text()
    assert found["userdata"] == "h: config"


def test_every_host_gets_its_variables_by_ansibles_precedence(cluster):
    """One task renders all hosts, so all but the first are seen from another host's task."""
    role = cluster.directory / "roles" / "own"
    files = {
        "defaults": {"talos_install_disk": "/dev/default"},
        "tasks": [{"bronze.talos.talos_render": {}, "run_once": True, "loop": ["looped"]}],
    }
    for folder, content in files.items():
        (role / folder).mkdir(parents=True)
        (role / folder / "main.yml").write_text(json.dumps(content))
    cluster.set(talos_install_disk=None, talos_installer_image="r.example/play:1")
    cluster.set("w1", talos_install_disk="/dev/own", rack="host", talos_installer_image="r.example/host:1")
    cluster.write("group_patches/all/rack.yaml.j2", "machine: {nodeLabels: {rack: {{ rack }}, item: {{ item }} }}")
    play_variables = {"rack": "play", "talos_installer_image": "r.example/play:1"}
    cluster.run(cluster.play([], roles=["own"], vars=play_variables))
    configs = [cluster.config(host) for host in ("cp1", "w1", "w2")]
    assert [each.main["machine"]["install"]["disk"] for each in configs] == ["/dev/default", "/dev/own", "/dev/default"]
    assert configs[1].installer == "r.example/play:1"
    assert configs[1].node_labels == {"rack": "play", "item": "looped"}
