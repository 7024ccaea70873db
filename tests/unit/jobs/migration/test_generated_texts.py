import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, trust_as_template

from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.drafts.draft import Draft, Host
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.drafts.texts import (
    holds_credentials,
)


def as_ansible_reads(draft, remarks=()):
    return Templar(DataLoader()).template(DataLoader().load(trust_as_template(draft.inventory(remarks))))["all"]


@pytest.mark.parametrize(
    "text", ["on", "n", "1.30", "0644", "52:54:00:12:34:56", "2026-01-02", "null", "", "{{ a }}", "{% a", "{# a\n", "é"]
)
def test_ansible_reads_text_as_it_was_meant(text):
    assert as_ansible_reads(Draft({"a": {"key": text, "1": [text]}}, []))["vars"] == {"a": {"key": text, "1": [text]}}


def test_a_remark_stays_a_comment():
    assert as_ansible_reads(Draft({"a": 2}, []), ["two\nlines: b"])["vars"] == {"a": 2}


def test_a_variable_is_stated_as_high_up_as_it_holds_except_for_a_host_s_identity():
    hosts = [
        Host(name, role, {"talos_hostname": False, "talos_version": "v1.12.6", "talos_install_disk": disk})
        for name, role, disk in (("a", "controlplane", "x"), ("b", "worker", "y"), ("c", "worker", "z"))
    ]
    top = as_ansible_reads(Draft({}, hosts))
    assert top["vars"] == {"talos_version": "v1.12.6"}
    assert top["children"]["talos_controlplane"] == {
        "vars": {"talos_install_disk": "x"},
        "hosts": {"a": {"talos_hostname": False}},
    }
    assert top["children"]["talos_worker"]["hosts"]["c"] == {"talos_hostname": False, "talos_install_disk": "z"}


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("machine: {sysctls: {a: b}}", False),
        ("machine: {env: {https_proxy: 'http://me:pw@proxy.example'}}", True),
        ("- {op: add, path: /machine/registries/config/a/auth/password, value: pw}", True),
        ("cluster: {inlineManifests: [{contents: '{kind: Secret, metadata: {name: a}, data: {a: Yg==}}'}]}", True),
    ],
)
def test_credentials_are_found_in_every_form_of_patch(patch, expected):
    assert holds_credentials(patch) is expected


def test_a_known_secret_is_found_however_it_is_quoted():
    assert holds_credentials("machine: {env: {A: 'x it''s y'}}", known=["it's"])
