"""What a plan shows of values from Vault or SOPS, while their patch exists and after it has gone."""

import json
from types import SimpleNamespace

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret, is_encrypted

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import NodeEntry, Record
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.secret_paths import (
    SecretPaths,
    store_secret_paths,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.changes import describe
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.offline_render import render_offline
from support.offline import PaperCluster

VAULT = VaultLib([("default", VaultSecret(b"open sesame"))])
SECRET = "machine: {nodeLabels: {licence: walnut-grove, pin: q4711}, certSANs: [walnut.example]}"
PLAIN = "machine: {nodeLabels: {room: basement-two}, certSANs: [open.example]}"


class Site:
    """One worker, whose config and record outlast the runs."""

    def __init__(self, directory):
        self.paper = PaperCluster(directory)
        self.record = Record(contract="v1.12", cni="flannel", kube_proxy="enabled", nodes={"w1": NodeEntry()})
        self.running = None

    def run(self, *, applies):
        """The diff."""
        session = self.paper.context().session
        session.controller.read = lambda path: VAULT.decrypt(data) if is_encrypted(data := path.read_bytes()) else data
        session.records = SimpleNamespace(as_stored=lambda: self.record, update=lambda change: change(self.record))
        node, paths = session.cluster.node("w1"), SecretPaths(session, self.record)
        rendered = render_offline(session, [node]).configs[node]
        differences = paths.mark(node, rendered, compare(self.running or rendered.base, rendered.config))
        paths.keep_for_storing()
        if applies:
            store_secret_paths(session)
            self.running = rendered.config
        return "\n".join(
            line for each in differences for line in describe(each, rendered.patches, Minor(1, 12)).lines()
        )


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.secret = site.paper.write("host_patches/w1/a.yaml", VAULT.encrypt(SECRET))
    site.plain = site.paper.write("host_patches/w1/b.yaml", PLAIN)
    site.first_diff = site.run(applies=True)
    return site


def hides_the_secrets(diff):
    return "nodeLabels.licence" in diff and "walnut" not in diff and "q4711" not in diff


def test_a_patch_under_vault_shows_only_its_paths(site):
    assert hides_the_secrets(site.first_diff)
    assert "+ basement-two" in site.first_diff


def test_old_values_stay_hidden_once_the_last_encrypted_patch_is_deleted(site):
    site.secret.unlink()
    site.plain.write_text("machine: {nodeLabels: {licence: none-needed}, certSANs: [open.example]}")
    diff = site.run(applies=False)
    assert hides_the_secrets(diff)
    assert "- <redacted>\n+ none-needed" in diff
    assert "- basement-two" in diff


def test_without_a_list_in_the_record_old_values_are_hidden_and_stay_so(site):
    site.record.secret_paths, running = "", site.running
    site.secret.unlink()
    site.plain.write_text("machine: {nodeLabels: {licence: none-needed}}")
    assert hides_the_secrets(site.run(applies=True))
    # As if the change waited for a reboot.
    site.running = running
    assert "machine.nodeLabels.pin" in json.loads(site.record.secret_paths)
    assert hides_the_secrets(site.run(applies=False))


def test_a_run_for_some_nodes_does_not_vouch_for_the_others(site):
    site.record.secret_paths = ""
    site.record.entry("w2")
    site.run(applies=True)
    assert site.record.secret_paths == ""


def knowing(*values):
    redactor = Redactor()
    redactor.learn_encrypted("a file", [("key", value) for value in values])
    return redactor


def test_ordinary_values_of_an_encrypted_file_garble_nothing():
    redactor = knowing("True", "1400", "enabled", "cilium", "kube-system", "v1.12.6", "192.0.2.1", "worker-three")
    redactor.exempt(["worker-three"])
    text = "worker-three at 192.0.2.10: True, Talos v1.12.6, MTU 1400, kube-system/cilium is enabled"
    assert redactor.mask(text) == text
    assert redactor.mask('unknown mode "enabled" at 192.0.2.1') == "unknown mode <redacted> at <redacted>"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("a: 'it''s Zürich-4711'", "a: '<redacted>'"),
        (json.dumps("it's Zürich-4711"), '"<redacted>"'),
        ("a: aXQncyBaw7xyaWNoLTQ3MTE=", "a: <redacted>"),
        ("cut: it's Zürich-47...", "cut: <redacted>..."),
        ("""spec.a: "the old one" -> "it's Zürich-4711\"""", 'spec.a: <redacted> -> "<redacted>"'),
    ],
)
def test_a_secret_is_hidden_however_it_is_printed(text, masked):
    assert knowing("it's Zürich-4711").mask(text) == masked
