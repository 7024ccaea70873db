"""Who gets in, what admission refuses, and what a snapshot holds."""

import json
from base64 import b64decode, b64encode
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cryptography import x509
from integration.fakes.manifests import refused

from ansible_collections.bronze.talos.plugins.module_utils._clients import handshake
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import (
    CONFIG_MAP,
    NODE,
    POD,
    SECRET,
    ApiError,
    Kind,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.snapshot import damage
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.scratch_etcd import ScratchEtcd
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_contents import SnapshotContents
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_objects import SnapshotObjects
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.credentials import admits
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from lab.kube.objects import dig, name_of, new, open_crd
from lab.kube.pki import signing_request
from support.lab import BIN, wait_until
from support.offline import bundle_text

RECORD = CONFIG_MAP.path("bronze-talos", "kube-system")


@pytest.fixture(scope="module")
def other_bundle():
    return Bundle.parse(bundle_text(), "another cluster")


@pytest.fixture
def controlplane(session):
    return next(node for node in session.cluster.nodes if node.is_controlplane)


@pytest.mark.parametrize("part", ["kubernetes_ca", "aggregator_ca", "service_account", "bootstrap_token"])
def test_only_the_clusters_own_credentials_get_in(session, controlplane, other_bundle, part):
    assert admits(session, session.bundle, controlplane, part)
    assert not admits(session, other_bundle, controlplane, part)


def test_a_user_may_do_only_what_a_role_allows(session, space):
    identity = session.bundle.authority("k8s").issue("reader", "readers", timedelta(minutes=5))
    rbac, rule = "rbac.authorization.k8s.io", {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}
    space.create(new(f"{rbac}/v1", "Role", "reader", space.name, rules=[rule]))
    binding = {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "reader"}}
    space.create(
        new(
            f"{rbac}/v1",
            "RoleBinding",
            "reader",
            space.name,
            subjects=[{"kind": "Group", "name": "readers"}],
            **binding,
        )
    )
    space.kubernetes.use(replace(identity, ca=session.trusted("k8s")))
    try:
        with refused(403, 'User "reader" cannot list resource "secrets"'):
            space.kubernetes.find(SECRET, space.name)
        with refused(403, "at the cluster scope"):
            space.kubernetes.find(CONFIG_MAP)
        assert space.kubernetes.find(CONFIG_MAP, space.name)
    finally:
        space.kubernetes.use(session.kubernetes_identity)


def test_a_token_secret_is_filled_in_and_works_while_it_exists(session, controlplane, space):
    metadata = {"annotations": {"kubernetes.io/service-account.name": "default"}}
    secret = new("v1", "Secret", "token", space.name, metadata=metadata, type="kubernetes.io/service-account-token")
    space.create(secret)
    wait_until(lambda: dig(space.live(secret), "data", "token"), "the token")
    space.merge(secret, {"data": {"token": None}})
    token = b64decode(wait_until(lambda: dig(space.live(secret), "data", "token"), "a new token")).decode()
    server = session.api_servers.url(controlplane)
    assert handshake.kubernetes_admits_token(session.transport, server, session.trusted("k8s"), token)
    published = space.live(space.config_map("kube-root-ca.crt"))["data"]["ca.crt"]
    assert published.strip() == session.bundle.kubernetes_ca.pem.decode().strip()


def test_an_approved_request_is_signed(session, space):
    spec = {
        "signerName": "kubernetes.io/kubelet-serving",
        "usages": ["digital signature", "server auth"],
        "request": b64encode(signing_request("system:node:w9", "system:nodes", ["w9"])).decode(),
    }
    request = space.create(new("certificates.k8s.io/v1", "CertificateSigningRequest", space.name, spec=spec))
    assert "system:masters" in request["spec"]["groups"]
    space.put(request | {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}, "/approval")
    issued = wait_until(lambda: space.live(request)["status"].get("certificate"), "the certificate")
    authority = x509.load_pem_x509_certificate(session.bundle.kubernetes_ca.pem)
    x509.load_pem_x509_certificate(b64decode(issued)).verify_directly_issued_by(authority)
    space.delete(request)


@pytest.mark.parametrize(
    ("data", "annotations", "refusal"),
    [
        ({"note": "anything"}, {}, None),
        ({"cni": "cilium"}, {}, "The CNI preset is fixed"),
        ({"cni": "cilium"}, {"bronze.talos/confirm-cni": "cilium"}, "The CNI preset is fixed"),
        ({"kubeProxy": "disabled"}, {}, "A kube-proxy switch needs the annotation"),
        ({"kubeProxy": None}, {}, "A kube-proxy switch needs the annotation"),
        ({"kubeProxy": "disabled"}, {"bronze.talos/confirm-kube-proxy": "other"}, "A kube-proxy switch needs"),
        ({"kubeProxy": "disabled"}, {"bronze.talos/confirm-kube-proxy": "disabled"}, None),
    ],
)
def test_the_records_admission_policy_is_evaluated(space, data, annotations, refusal):
    patch = {"data": data, "metadata": {"annotations": annotations}}
    with refused(403, refusal) if refusal else nullcontext():
        space.kubernetes.request("PATCH", RECORD, patch, {"dryRun": "All"}, "application/merge-patch+json")


def test_the_record_cannot_be_deleted_even_with_its_whole_collection(space):
    with refused(403, "ValidatingAdmissionPolicy 'bronze-talos-record'"):
        space.kubernetes.request("DELETE", RECORD, query={"dryRun": "All"})
    with refused(403, "cannot be deleted"):
        space.kubernetes.request("DELETE", RECORD.rpartition("/")[0], query={"dryRun": "All"})


def test_a_webhook_that_does_not_answer_blocks_what_it_matches(space):
    webhook = {
        "name": "absent.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": space.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    }
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    configuration = space.create(new(*kind, space.name, webhooks=[webhook]))

    def refusal():
        try:
            space.create(space.pod("probe"), dryRun="All")
        except ApiError as error:
            return str(error)
        return None

    assert 'failed calling webhook "absent.example.com"' in wait_until(refusal, "the webhook")
    space.create(space.config_map())
    space.delete(configuration)


def test_the_collection_reads_and_corrects_a_snapshot_which_etcd_restores(
    cluster, session, other_bundle, space, tmp_path
):
    group = f"{space.name}.example.com"
    space.kubernetes.apply(open_crd(group, "Widget", "widgets", ["v1"], "Namespaced"))
    wait_until(lambda: space.kubernetes.serves(f"{group}/v1", "Widget"), "the kind")
    space.create(new(f"{group}/v1", "Widget", "one", space.name, spec={"size": 1}))
    cluster.project.talosctl(cluster.lab.address("cp1"), "etcd", "snapshot", tmp_path / "snapshot")
    snapshot = (tmp_path / "snapshot").read_bytes()
    assert not damage(snapshot)

    contents = SnapshotContents.read(snapshot)
    assert contents.record.cni == "flannel"
    assert contents.kubernetes == session.settings.kubernetes_version
    assert contents.belongs_to(session.bundle)
    assert contents.has_bootstrap_token_of(session.bundle)
    assert not contents.is_readable_with(other_bundle)

    objects = SnapshotObjects(snapshot[:-32])
    assert sorted(map(name_of, objects.find(NODE))) == ["cp1", "w1"]
    flannel = next(pod for pod in objects.find(POD) if "flannel" in name_of(pod))
    assert flannel["metadata"]["ownerReferences"] == [{"kind": "DaemonSet", "controller": True}]
    assert flannel["spec"]["volumes"][0] == {"name": "cni", "hostPath": {"path": "/etc/cni/net.d", "type": ""}}
    (widget,) = objects.find(Kind(f"{group}/v1", "widgets"))
    corrected = objects.snapshot_with([widget | {"spec": {"size": 2}}])
    with TemporaryDirectory() as scratch:
        served = ScratchEtcd({"PATH": str(BIN)}).read(corrected, f"/registry/{group}/", Path(scratch))
    assert [json.loads(value)["spec"] for value in served.values.values()] == [{"size": 2}]
