import json
from base64 import b64decode, b64encode
from copy import deepcopy

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import Bundles
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import PLACES, Bundle
from support.offline import PaperCluster, bundle_text
from support.repository.sops import SopsKey

OLD = Bundle.parse(bundle_text(), "old")


@pytest.fixture(scope="module")
def fresh():
    return Bundle.parse(bundle_text(1), "fresh")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A session, and the config of a control plane that runs with its bundle."""
    cluster = PaperCluster(tmp_path_factory.mktemp("paper"))
    session = cluster.context().session
    return session, {session.cluster.node("cp1"): cluster.render("cp1")}


def test_the_fingerprint_does_not_depend_on_how_the_file_was_saved():
    data = deepcopy(OLD.data)
    data["secrets"]["aescbcencryptionsecret"] = None
    data["certs"]["os"]["crt"] = b64encode(b64decode(data["certs"]["os"]["crt"]).replace(b"\n", b"\r\n")).decode()
    assert Bundle.parse(json.dumps(data, sort_keys=True), "json").fingerprint == OLD.fingerprint


@pytest.mark.parametrize("secret", PLACES)
def test_a_bundle_that_differs_in_any_one_secret_is_refused(running, fresh, secret):
    session, configs = running
    other = Bundles.replacing(OLD, fresh, [secret]).new
    assert other.fingerprint != OLD.fingerprint
    for recorded in (None, OLD.fingerprint, other.fingerprint):
        problem = session.bundle_check.problem(other, recorded, configs)
        assert problem.cause.endswith(f"other secrets for {secret}")
        assert str(session.cluster.folder.secrets) in problem.remedy


def test_the_nodes_overrule_a_fingerprint_that_a_restore_has_brought_back(running, fresh):
    session, configs = running
    assert session.bundle_check.problem(OLD, fresh.fingerprint, configs) is None
    assert "No file in" in session.bundle_check.problem(OLD, fresh.fingerprint, {}).remedy


def test_one_node_with_other_secrets_locks_out_only_the_bundle_that_the_record_does_not_name(running, fresh, tmp_path):
    session, configs = running
    stale = Bundles.replacing(OLD, fresh, ["tokens"]).new
    mixed = configs | {session.cluster.node("w1"): PaperCluster(tmp_path).render("w1", talos_secrets=stale.text)}
    assert session.bundle_check.is_the_clusters(OLD, OLD.fingerprint, mixed)
    assert not session.bundle_check.is_the_clusters(stale, OLD.fingerprint, mixed)


def test_an_etcd_ca_with_a_chain_is_no_sign_of_a_stale_bundle(tmp_path, fresh):
    data = deepcopy(OLD.data)
    chain = b64decode(data["certs"]["etcd"]["crt"]) + b64decode(fresh.data["certs"]["etcd"]["crt"])
    data["certs"]["etcd"]["crt"] = b64encode(chain).decode()
    cluster = PaperCluster(tmp_path, talos_secrets=data)
    session = cluster.context().session
    assert session.bundle_check.fits_all(session.bundle, {session.cluster.node("cp1"): cluster.render("cp1")})


def test_a_secret_that_a_patch_sets_is_no_sign_of_a_stale_bundle(tmp_path):
    cluster = PaperCluster(tmp_path)
    cluster.write("group_patches/all/token.yaml", "cluster: {token: abcdef.0123456789abcdef}")
    session = cluster.context().session
    assert session.bundle_check.fits_all(OLD, {session.cluster.node("cp1"): cluster.render("cp1")})


def test_a_decrypted_copy_must_agree_with_the_encrypted_bundle(tmp_path, monkeypatch, fresh):
    cluster, key = PaperCluster(tmp_path), SopsKey(tmp_path)
    key.encrypt("clusters/lab/secrets.sops.yaml", fresh.text)
    monkeypatch.setenv("SOPS_AGE_KEY", key.environment["SOPS_AGE_KEY"])
    with pytest.raises(Refusal, match=r"secrets\.yaml: it holds other secrets than .*secrets\.sops\.yaml"):
        cluster.render()
    cluster.write("secrets.yaml", yaml.safe_dump(fresh.data, indent=8))
    assert cluster.context().session.bundle.fingerprint == fresh.fingerprint


def test_a_certificate_that_is_not_base64_is_named():
    data = deepcopy(OLD.data)
    data["certs"]["etcd"]["crt"] = "cut-off"
    with pytest.raises(Refusal, match=r"certs\.etcd is not base64-encoded PEM"):
        Bundle.parse(data, "secrets.yaml")
