from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from ansible_collections.bronze.talos.plugins.module_utils._base.certificates import key_pem
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd import identity, pki
from support.offline import PaperCluster, bundle_text

NOW = datetime.now(UTC).replace(microsecond=0)
YEAR = timedelta(days=365)
ANCHOR, OTHER = pki.new_anchor(NOW), pki.new_anchor(NOW)
ISSUER = pki.new_issuer(ANCHOR, NOW, YEAR)


def live(issuer):
    return pki.LiveIssuer("kubernetes.io/tls", issuer.pem, pki.ec_key_pem(issuer))


def test_the_issuer_is_a_p256_ca_that_can_sign_no_other_ca():
    certificate = ISSUER.certificate
    certificate.verify_directly_issued_by(ANCHOR.certificate)
    assert certificate.subject.rfc4514_string() == "CN=identity.linkerd.cluster.local"
    assert certificate.extensions.get_extension_for_class(x509.BasicConstraints).value == x509.BasicConstraints(True, 0)
    assert certificate.public_key().curve.name == ANCHOR.certificate.public_key().curve.name == "secp256r1"


@pytest.mark.parametrize(("days", "is_due"), [(0, False), (243, False), (244, True), (400, True)])
def test_the_issuer_is_due_in_its_last_third(days, is_due):
    assert pki.is_due(ANCHOR, live(ISSUER), NOW + timedelta(days=days), YEAR) is is_due


def test_an_issuer_with_the_wrong_key_is_due():
    assert pki.is_due(ANCHOR, replace(live(ISSUER), key=key_pem(OTHER.key)), NOW, YEAR)


def test_an_issuer_never_outlasts_its_anchor_and_is_not_renewed_in_vain():
    late = ANCHOR.expires - timedelta(days=10)
    last = pki.new_issuer(ANCHOR, late, YEAR)
    assert last.expires == ANCHOR.expires
    assert not pki.is_due(ANCHOR, live(last), late, YEAR)


@pytest.mark.parametrize(
    ("roots", "issuer", "now", "cause"),
    [
        (OTHER.pem, None, NOW, "does not hold the trust anchor"),
        (b"", None, NOW, "does not hold the trust anchor"),
        (None, live(pki.new_issuer(OTHER, NOW, YEAR)), NOW, "not signed by the trust anchor"),
        (None, pki.LiveIssuer("Opaque", b"", b""), NOW, "another installation"),
        (None, replace(live(ISSUER), is_cert_managers=True), NOW, "cert-manager renews it"),
        (None, None, NOW + 11 * YEAR, "expired on"),
    ],
)
def test_what_belongs_to_another_anchor_or_owner_is_not_touched(roots, issuer, now, cause):
    (problem,) = pki.trust_problems(ANCHOR, "the file", roots, issuer, now)
    assert cause in problem.cause


def test_trust_roots_may_hold_further_anchors():
    assert not list(pki.trust_problems(ANCHOR, "the file", OTHER.pem + ANCHOR.pem, live(ISSUER), NOW))


def test_a_given_anchor_is_checked_with_the_inventory(tmp_path):
    cluster = PaperCluster(tmp_path)
    talos_ca = cluster.context().session.bundle.talos_ca
    causes = {
        ANCHOR.pem: "that certificate's unencrypted key",
        ANCHOR.pem + key_pem(OTHER.key): "that certificate's unencrypted key",
        ISSUER.pem + key_pem(ISSUER.key): "may sign another CA",
        talos_ca.pem + key_pem(talos_ca.key): "ECDSA P-256",
    }
    for pem, cause in causes.items():
        with pytest.raises(Refusal, match=f"talos_linkerd_trust_anchor: .*{cause}") as refusal:
            _ = cluster.context(talos_linkerd_trust_anchor=pem.decode()).session
        assert "BEGIN" not in str(refusal.value)
    session = cluster.context(talos_linkerd_trust_anchor=(key_pem(ANCHOR.key) + ANCHOR.pem).decode()).session
    assert identity.read_anchor(session).certificate == ANCHOR.certificate


def test_the_anchor_is_encrypted_if_the_bundle_was_by_hand(tmp_path):
    cluster = PaperCluster(tmp_path)
    cluster.write("secrets.yaml", "$ANSIBLE_VAULT;1.1;AES256\n00")
    context = cluster.context()
    context.controller.encrypt = lambda content: b"sealed"
    identity.store_anchor(context.session, ANCHOR)
    assert identity.anchor_path(context.session).read_bytes() == b"sealed"


def test_no_anchor_is_written_where_it_would_be_less_safe_than_the_bundle(tmp_path, monkeypatch):
    cluster = PaperCluster(tmp_path)
    with pytest.raises(Refusal, match="only key in a plain file"):
        identity.store_anchor(cluster.context(talos_secrets=bundle_text()).session, ANCHOR)
    monkeypatch.chdir(tmp_path)
    job = cluster.context()
    job.controller.under_awx = True
    with pytest.raises(Refusal, match="would vanish with this job"):
        identity.store_anchor(job.session, ANCHOR)
    assert not identity.anchor_path(job.session).exists()
