"""Kubelet certificates and issued credentials, against the real API server and its signer."""

import json
from base64 import b64decode

import pytest
from cryptography import x509

from support.in_process import open_context, run_module
from support.lab import Lab
from support.project import Project
from support.signing_requests import node_subject, pkcs10, signing_request


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("identity"), controlplanes=1, workers=1, no_storage=True) as running:
        project = Project(running.directory)
        project.set(talos_argocd_enabled=False, talos_kubelet_serving_certs=True)
        project.run("site")
        yield running


def submit(lab, name, pem, node="w1"):
    requester = ("--as", f"system:node:{node}", "--as-group", "system:nodes") if node else ()
    lab.kubectl("create", "--filename", "-", *requester, stdin=json.dumps(signing_request(name, pem)))


def approve(lab, options=None, **keywords):
    return run_module(lab.directory, "kubelet_csr_approve", options=options, **keywords)


def test_site_gets_each_kubelet_a_certificate_for_its_own_name_and_address(lab):
    authority = open_context(lab.directory).session.bundle.kubernetes_ca
    issued = {each["spec"]["username"]: b64decode(each["status"]["certificate"]) for each in lab.get("csr")}
    assert set(issued) == {"system:node:cp1", "system:node:w1"}
    for host in ("cp1", "w1"):
        pem = issued[f"system:node:{host}"]
        names = x509.load_pem_x509_certificate(pem).extensions.get_extension_for_class(x509.SubjectAlternativeName)
        assert {str(name.value) for name in names.value} == {host, lab.address(host)}
        assert authority.has_issued(pem)


def test_nothing_pending_asks_no_node(lab):
    calls = len(lab.calls())
    assert approve(lab, {"restarted": ["w1"]}) == {"changed": False, "approved": {}, "left_alone": {}}
    assert len(lab.calls()) == calls


def test_a_renewal_is_approved_but_not_in_check_mode_nor_outside_the_limit(lab):
    submit(lab, "renewal", pkcs10(node_subject("w1"), ["w1"], [lab.address("w1")]))
    assert approve(lab, limit=["cp1"]) == {"changed": False, "approved": {}, "left_alone": {}}
    assert approve(lab, check_mode=True)["approved"] == {"renewal": "w1"}
    assert not lab.get("csr", "renewal")["status"]
    assert approve(lab)["approved"] == {"renewal": "w1"}
    assert lab.get("csr", "renewal")["status"]["certificate"]


def test_requests_for_anothers_identity_stay_pending_with_every_reason(lab):
    endpoint = open_context(lab.directory).session.settings.endpoint.removeprefix("https://").partition(":")[0]
    submit(lab, "name", pkcs10(node_subject("w1"), ["w1", "cp1", "kubernetes.default"]))
    submit(lab, "address", pkcs10(node_subject("w1"), ["w1"], [lab.address("cp1"), endpoint]))
    submit(lab, "subject", pkcs10(node_subject("w1") + ",O=system:masters", ["w1"]))
    submit(lab, "stranger", pkcs10(node_subject("w9"), ["w9"]), node="w9")
    submit(lab, "admin", pkcs10(node_subject("w1"), ["w1"], [lab.address("w1")]), node=None)
    result = approve(lab)
    assert not result["changed"]
    reasons = result["left_alone"]
    assert reasons["name"] == [
        "it asks for the name 'cp1', which belongs to cp1",
        "it asks for the name 'kubernetes.default', which Talos does not report for w1",
    ]
    assert reasons["address"] == [
        f"it asks for the address '{lab.address('cp1')}', which belongs to cp1",
        f"it asks for the address '{endpoint}', which belongs to the Kubernetes API",
    ]
    assert "its subject is 'CN=system:node:w1,O=system:nodes,O=system:masters'" in reasons["subject"][0]
    assert reasons["stranger"] == ["no host of the inventory that answers on the Talos API is named w9"]
    assert "is not a node" in reasons["admin"][0]
    assert {each["metadata"]["name"] for each in lab.get("csr") if not each["status"]} == set(reasons)
    lab.kubectl("delete", "csr", *reasons)
