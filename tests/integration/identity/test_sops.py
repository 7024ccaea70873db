"""A bundle and patches that SOPS has encrypted, through ansible-playbook and the real sops."""

import json

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from support.lab import Lab
from support.project import Project
from support.repository.sops import SopsKey, files_with
from support.rolling import BARE

pytestmark = pytest.mark.also_real
PATCH = "clusters/lab/group_patches/all/site.sops.yaml"
# No name or look gives them away, and one is too short to be searched for.
VALUES = "machine: {{nodeLabels: {{site: {}, pin: '{}'}}}}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("sops"), controlplanes=1, workers=0) as lab:
        project = Project(lab.directory)
        project.lab, project.key = lab, SopsKey(lab.directory)
        (scratch := lab.directory / "home" / "tmp").mkdir(parents=True, exist_ok=True)
        project.environment |= project.key.environment | {"TMPDIR": str(scratch)}
        project.set(**BARE, talos_encrypt_secrets="SOPS")
        yield project


def on_our_side(site, *secrets):
    return [name for folder in ("clusters", "home") for name in files_with(site.directory / folder, *secrets)]


def test_a_rule_that_would_hide_nothing_is_refused_and_no_bundle_written(site):
    rules = (site.directory / ".sops.yaml").read_text()
    for rule, words in (
        ("encrypted_regex: ^data$", "would leave secrets readable"),
        ("path_regex: no", "creation rule"),
    ):
        (site.directory / ".sops.yaml").write_text(rules.replace("}]", f"{rule}}}]"))
        site.fail("secrets").says("secrets.sops.yaml", words)
    (site.directory / ".sops.yaml").write_text(rules)
    assert not list(site.cluster_dir.glob("secrets*"))


def test_a_cluster_is_built_and_no_value_reaches_the_output_or_the_disk(site):
    site.key.encrypt(PATCH, VALUES.format("walnut-grove", "q4711"))
    run = site.run("site", "-vvv", "--diff")
    bundle = yaml.safe_load(site.key.decrypt(site.cluster_dir / "secrets.sops.yaml"))
    secrets = bundle["certs"]["os"]["key"], bundle["cluster"]["secret"], "walnut-grove", "q4711"
    assert site.lab.get("node", "cp1")["metadata"]["labels"]["site"] == "walnut-grove"
    assert not any(secret in run.output for secret in secrets)
    assert on_our_side(site, *secrets) == []


@pytest.mark.parametrize("text", [VALUES.format("cedar-hollow", "q815"), "machine: {nodeLabels: {other: x}}"])
def test_a_plan_shows_neither_the_new_values_nor_the_old(site, text):
    path = site.key.encrypt(PATCH, text)
    # As Git for Windows and Notepad leave it.
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    run, secrets = site.run("plan", "-vvv", "--diff"), ("walnut-grove", "q4711", "cedar-hollow", "q815")
    run.says("machine.nodeLabels.pin")
    assert not any(secret in run.output for secret in secrets)
    assert on_our_side(site, *secrets) == []


def test_the_old_values_stay_hidden_once_the_last_encrypted_patch_is_deleted(site):
    (site.directory / PATCH).unlink()
    vault = VaultLib([("default", VaultSecret(b"open sesame"))])
    (site.directory / "password").write_text("open sesame")
    (site.directory / "vault.yml").write_bytes(vault.encrypt("licence: maple-ridge"))
    site.write("group_patches/all/plain.yaml", "machine: {nodeLabels: {site: in-the-open}}")
    option = [{"machine": {"nodeLabels": {"licence": "{{ licence | reverse }}"}}}]
    play = site.play([{"bronze.talos.talos_patch": {"patches": option}}], "cp1", vars_files=["vault.yml"])
    run = site.run(play, "-vvv", "--check", "--diff", "--vault-password-file", "password")
    assert json.loads(site.lab.get("configmap", "bronze-talos", "kube-system")["data"]["secretPaths"]) == [
        "machine.nodeLabels.pin",
        "machine.nodeLabels.site",
    ]
    run.says("- <redacted> + in-the-open", "machine.nodeLabels.pin", "machine.nodeLabels.licence")
    assert not any(secret in run.output for secret in ("walnut-grove", "q4711", "egdir-elpam"))


def test_a_missing_key_or_a_file_edited_by_hand_gives_one_message_that_names_the_file(site):
    SopsKey(site.directory / "stranger").encrypt(site.directory / PATCH, "machine: {}\ndebug: true")
    run = site.fail("plan")
    run.says("site.sops.yaml: it is encrypted with SOPS, and no key at hand opens it")
    assert "problems:" not in run.text
    path = site.key.encrypt(PATCH, "machine: {nodeLabels: {a_unencrypted: b, c: d}}")
    path.write_text(path.read_text().replace(": b\n", ": edited\n"))
    site.fail("plan").says("site.sops.yaml: sops cannot decrypt it: MAC mismatch")
    path.unlink()

    key = site.environment.pop("SOPS_AGE_KEY")
    run = site.fail("site")
    site.environment["SOPS_AGE_KEY"] = key
    run.says("secrets.sops.yaml: it is encrypted with SOPS, and no key at hand opens it")
    assert sum(line.startswith("fatal:") and "SOPS" in line for line in run.output.splitlines()) == 1
    assert not (site.cluster_dir / "secrets.yaml").exists()
