"""What the collection gives Linkerd. No Linkerd runs: the lab has no chart for it."""

from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret
from cryptography import x509
from cryptography.x509.verification import ExtensionPolicy, PolicyBuilder, Store

from ansible_collections.bronze.talos.plugins.module_utils._base.certificates import Authority, parse_anchor
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd import pki
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd.identity import ensure_identity
from support.in_process import open_context, run_module
from support.lab import Lab
from support.project import Project

VERSION = {"talos_linkerd_version": "edge-26.7.1"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("linkerd"), controlplanes=1, workers=1, no_storage=True) as running:
        project = Project(running.directory)
        project.set(talos_linkerd_repo=open_context(running.directory).session.settings.cilium_repo, **VERSION)
        running.site_run = project.run("site", "-vvv", "--diff")
        yield running


def anchor_file(lab):
    return lab.cluster_dir / "linkerd-trust-anchor.pem"


def issuer_of(lab):
    secret = lab.get("secret", "linkerd-identity-issuer", "linkerd")
    assert secret["type"] == "kubernetes.io/tls"
    return {key: b64decode(value) for key, value in secret["data"].items()}


def assert_proxies_are_trusted(lab):
    """Sign as Linkerd's identity service does, and verify as a peer would."""
    data = issuer_of(lab)
    issuer = Authority.from_pem(data["tls.crt"], data["tls.key"])
    proxy = x509.load_pem_x509_certificate(issuer.issue("web", "default", timedelta(hours=1)).certificate)
    roots = lab.get("configmap", "linkerd-identity-trust-roots", "linkerd")["data"]["ca-bundle.crt"].encode()
    assert roots == data["ca.crt"]
    policy = PolicyBuilder().store(Store(x509.load_pem_x509_certificates(roots)))
    policy = policy.extension_policies(
        ca_policy=ExtensionPolicy.webpki_defaults_ca(), ee_policy=ExtensionPolicy.permit_all()
    )
    chain = policy.build_client_verifier().verify(proxy, [issuer.certificate]).chain
    assert chain[-1] == x509.load_pem_x509_certificate(anchor_file(lab).read_bytes())


def remove_identity(lab):
    lab.kubectl("delete", "secret/linkerd-identity-issuer", "configmap/linkerd-identity-trust-roots", "-n", "linkerd")


def ensure(lab, **keywords):
    return run_module(lab.directory, "linkerd step=identity", **keywords)


def test_site_gives_linkerd_a_chain_that_verifies(lab):
    assert_proxies_are_trusted(lab)
    assert anchor_file(lab).stat().st_mode & 0o777 == 0o600
    assert lab.get("namespace", "linkerd")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"


def test_each_key_is_in_its_one_place(lab):
    anchor_key = anchor_file(lab).read_text().partition("PRIVATE KEY-----\n")[2].splitlines()[0]
    issuer_key = issuer_of(lab)["tls.key"].decode().splitlines()[1]
    files = "".join(path.read_text() for path in lab.cluster_dir.rglob("*") if path.is_file())
    assert files.count(anchor_key) == 1
    assert issuer_key not in files + lab.site_run.output
    assert anchor_key not in lab.site_run.output + str(issuer_of(lab))


def test_the_applications_in_the_cluster_are_the_exported_ones(lab):
    for name in ("linkerd-crds", "linkerd-control-plane"):
        exported = yaml.safe_load((lab.cluster_dir / "gitops" / f"{name}.yaml").read_text())
        assert lab.get("application", name, "argocd")["spec"] == exported["spec"]
        assert exported["spec"]["source"]["targetRevision"] == "2026.7.1"


def test_a_second_run_changes_nothing(lab):
    assert not ensure(lab)["changed"]
    assert not run_module(lab.directory, "linkerd step=applications")["changed"]


def test_an_issuer_near_its_end_is_renewed_in_place_under_the_same_anchor(lab):
    lab.kubectl("delete", "secret", "linkerd-identity-issuer", "--namespace", "linkerd")
    ensure(lab, talos_linkerd_issuer_lifetime="30d")
    before, anchor = lab.get("secret", "linkerd-identity-issuer", "linkerd"), anchor_file(lab).read_bytes()
    assert ensure(lab, check_mode=True)["changed"]
    assert lab.get("secret", "linkerd-identity-issuer", "linkerd") == before

    result = ensure(lab)
    after = lab.get("secret", "linkerd-identity-issuer", "linkerd")
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["data"]["tls.key"] != before["data"]["tls.key"]
    assert anchor_file(lab).read_bytes() == anchor
    assert_proxies_are_trusted(lab)
    rows = run_module(lab.directory, "talos_info")["clusters"]["lab"]["certificates"]
    assert {"name": "Linkerd issuer", "expires": result["issuer_expires"], "left": "364d"} in rows


def test_a_lost_or_different_anchor_is_refused_and_nothing_changes(lab):
    before, other = issuer_of(lab), pki.new_anchor(datetime.now(UTC))
    with pytest.raises(Refusal, match="not signed by the trust anchor of talos_linkerd_trust_anchor"):
        ensure(lab, talos_linkerd_trust_anchor=(other.pem + pki.ec_key_pem(other)).decode())
    backup = anchor_file(lab).rename(lab.directory / "backup.pem")
    with pytest.raises(Refusal, match="already has an issuer"):
        ensure(lab)
    assert not ensure(lab, talos_linkerd_trust_anchor=backup.read_text())["changed"]
    assert not anchor_file(lab).exists()
    assert issuer_of(lab) == before
    backup.rename(anchor_file(lab))


def test_the_end_of_the_anchor_and_of_a_webhooks_certificate_is_announced(lab):
    remove_identity(lab)
    old = pki.new_anchor(datetime.now(UTC) - timedelta(days=3630))
    webhook = ("secret", "generic", "linkerd-sp-validator-k8s-tls", f"--from-literal=tls.crt={old.pem.decode()}")
    lab.kubectl("create", *webhook, "--namespace", "linkerd")
    context = open_context(lab.directory, talos_linkerd_trust_anchor=(old.pem + pki.ec_key_pem(old)).decode())
    assert ensure_identity(context.session).issuer_expires == old.expires
    context.close()
    anchor_warning, webhook_warning = context.controller.warnings
    assert "no issuer can outlast it" in anchor_warning
    assert "linkerd-sp-validator-k8s-tls: the webhook's certificate expires" in webhook_warning


def test_a_new_anchor_goes_into_the_vault_and_not_in_check_mode(lab):
    remove_identity(lab)
    anchor_file(lab).unlink()
    assert "created the trust anchor" in ensure(lab, check_mode=True)["changes"]
    assert not anchor_file(lab).exists()

    project = Project(lab.directory)
    play = project.play([{"bronze.talos.linkerd": {"step": "identity"}}] * 2, hosts="cp1")
    run = project.run(play, "--vault-password-file", project.write("password", "sesame"), talos_encrypt_secrets=True)
    run.says("ok=2 changed=1")
    anchor = VaultLib([("default", VaultSecret(b"sesame"))]).decrypt(anchor_file(lab).read_bytes())
    assert parse_anchor(anchor).has_issued(issuer_of(lab)["tls.crt"])
