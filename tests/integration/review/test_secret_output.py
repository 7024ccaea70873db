"""Values from Ansible Vault and SOPS, by each way that Ansible has for them, through ansible-playbook and no lab."""

import json
import re
import shutil
from base64 import b64encode
from hashlib import sha1
from textwrap import indent

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from support.offline import PaperCluster
from support.repository.sops import SopsKey, files_with

VAULT = VaultLib([("default", VaultSecret(b"open sesame"))])
EXPORT = {"bronze.talos.gitops": {"step": "export", "offline": True}}
LONGHORN = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": "!system_disk"}
# They decrypt as community.sops does: the vars plugin parses text that has no file name, and the lookup gives text.
DECRYPT = "subprocess.run(['sops', '--decrypt', path], capture_output=True, text=True, check=True).stdout"
VARS_PLUGIN = f"""
import pathlib, subprocess
from ansible.plugins.vars import BaseVarsPlugin
class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, folder, entities):
        path = pathlib.Path(folder, "group_vars", "talos_controlplane.sops.yml")
        return loader.load({DECRYPT}) if path.exists() and [each.name for each in entities] == ["all"] else {{}}
"""
LOOKUP_PLUGIN = f"""
import subprocess
from ansible.plugins.lookup import LookupBase
class LookupModule(LookupBase):
    def run(self, terms, variables=None):
        return [{DECRYPT} for path in terms]
"""
# Each is a value in talos_longhorn_values, under a name that gives nothing away.
LEAKS = {
    "inline": "{{ inline }}",
    "shortInline": "{{ short_inline }}",
    "secretKey": "{{ word }}",
    "pin": "{{ digits }}",
    "file": "{{ from_file }}",
    "json": "{{ from_json_file }}",
    "extra": "{{ from_extra_vars }}",
    "number": "{{ number }}",
    "nested": "{{ mapping.inner }}",
    "embedded": "--licence={{ from_file }} --verbose",
    "encoded": "{{ from_file | b64encode }}",
    "hashed": "{{ inline | hash('sha1') }}",
    "indirect": "{{ reversed }}",
    "hostvars": "{{ hostvars.w1.from_file | upper }}",
    "lookup": "{{ lookup('file', 'licence.txt') }}",
    "parsed": "{{ (lookup('unvault', 'values.yml') | from_yaml).serial }}",
    "sopsLookup": "{{ (lookup('sops', 'values.sops.yaml') | from_yaml).serial }}",
    "sopsVariable": "{{ from_sops }}",
}
HARMLESS = {
    "switch": "{{ flag }}",
    "namespace": "{{ system_namespace }}",
    "node": "{{ node }}",
    "count": "{{ count }}",
    "readable": "{{ region_unencrypted }}",
    "plain": "{{ plain_name }}",
    "computed": "{{ plain_name | upper }}",
    "literal": "storage.example.com",
}


@pytest.fixture
def paper(tmp_path):
    paper, key = PaperCluster(tmp_path, **LONGHORN), SopsKey(tmp_path)
    inline = indent(VAULT.encrypt("walnut-inline").decode(), "  ")
    files = {
        "group_vars/all/short.yml": "short_inline: !vault |\n" + indent(VAULT.encrypt("abc").decode(), "  "),
        "password": "open sesame",
        "plugins/vars/sops.py": VARS_PLUGIN,
        "plugins/lookup/sops.py": LOOKUP_PLUGIN,
        "group_vars/all/plain.yml": (
            f"plain_name: rack-seven\nreversed: '{{{{ from_file | reverse }}}}'\ninline: !vault |\n{inline}"
        ),
    }
    encrypted = {
        "group_vars/all/vault.yml": (
            "{from_file: walnut-file, number: 48151623, mapping: {inner: walnut-nested}, flag: true, count: 3,"
            " word: sesame, digits: 4711,"
            " system_namespace: kube-system, node: worker-three, unused: storage.example.com,"
            " talos_argocd_namespace: my-argo, talos_gitops_repo: 'https://git.example/a.git',"
            " talos_argocd_values: {repository: 'https://git.example/a.git'}, talos_longhorn_version: 1.12.1}"
        ),
        "group_vars/all/vault.json": json.dumps({"from_json_file": "walnut-json"}),
        "extra.yml": "from_extra_vars: walnut-extra",
        "licence.txt": "walnut-lookup\n",
        "values.yml": "serial: walnut-parsed",
    }
    for name, text in (files | {name: VAULT.encrypt(text).decode() for name, text in encrypted.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    key.encrypt("values.sops.yaml", "serial: walnut-sops-lookup")
    key.encrypt("group_vars/talos_controlplane.sops.yml", "{from_sops: walnut-sops, region_unencrypted: north-europe}")
    paper.add_host("talos_worker", "worker-three", ansible_host="192.0.2.23")
    # Ansible reads the paths of plugins only when it starts.
    paper.in_process = False
    paper.environment |= key.environment | {
        "ANSIBLE_VAULT_PASSWORD_FILE": str(tmp_path / "password"),
        "ANSIBLE_VARS_PLUGINS": str(tmp_path / "plugins" / "vars"),
        "ANSIBLE_LOOKUP_PLUGINS": str(tmp_path / "plugins" / "lookup"),
        "ANSIBLE_VARS_ENABLED": "host_group_vars,sops",
    }
    return paper


def test_the_export_names_each_encrypted_value_and_takes_the_ordinary_ones(paper):
    paper.set(leaks=LEAKS, harmless=HARMLESS, talos_longhorn_values={"extra": "{{ harmless | combine(leaks) }}"})
    tasks = [
        {**EXPORT, "ignore_errors": True},
        {"ansible.builtin.assert": {"that": "'clusters/lab/gitops' is not exists"}},
        {**EXPORT, "vars": {"talos_longhorn_values": {"extra": HARMLESS}}},
    ]
    run = paper.run(paper.play(tasks, "cp1"), "-v", "--diff", "-e@extra.yml")
    assert set(re.findall(r"longhorn\.yaml: \S+\.extra\.(\w+): it comes from Ansible Vault", run.output)) == set(LEAKS)
    assert "walnut" not in run.output
    assert "<redacted>" not in run.output
    exported = "".join(path.read_text() for path in (paper.cluster_dir / "gitops").iterdir())
    for line in ("namespace: my-argo", "repoURL: https://git.example/a.git", "namespace: kube-system", "RACK-SEVEN"):
        assert line in exported


def test_a_comparison_hides_what_templates_and_variables_take_from_vault(paper, tmp_path_factory):
    base = tmp_path_factory.mktemp("base") / "checkout"
    shutil.copytree(paper.directory, base)
    labels = "machine:\n  nodeLabels:\n    {}\n".format
    paper.write("host_patches/w1/quick.yaml.j2", labels("quick: {{ from_file }}\n    near: {{ plain_name }}"))
    paper.write(
        "host_patches/w1/filtered.yaml.j2",
        labels("filtered: {{ inline | hash('sha1') }}\n    fixed: in-the-open\n    short: '{{ count }}'"),
    )
    paper.set("w1", talos_patches=[{"machine": {"nodeAnnotations": {"note": "{{ mapping.inner | b64encode }}"}}}])
    paper.set("w2", talos_node_labels={"site": "{{ from_json_file }}", "room": "basement-two"})
    run = paper.run("validate", "-v", talos_compare=str(base))
    page = (paper.cluster_dir / "out" / "validate.md").read_text()
    shown = dict(re.findall(r"@@ machine\.node\w+\.(\w+) .*\n\+ (.*)", page))
    assert shown == {
        **dict.fromkeys(["quick", "filtered", "short", "note", "site"], "<redacted>"),
        **{"near": "rack-seven", "fixed": "in-the-open", "room": "basement-two"},
    }
    secrets = "walnut", sha1(b"walnut-inline").hexdigest(), b64encode(b"walnut-nested").decode()
    assert not any(secret in run.output for secret in secrets)
    assert files_with(paper.cluster_dir, *secrets) == []
