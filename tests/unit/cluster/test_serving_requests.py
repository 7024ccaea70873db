from base64 import encodebytes
from dataclasses import replace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from ansible_collections.bronze.talos.plugins.module_utils._cluster.kubelet_certificates.serving_requests import (
    NodeIdentity,
    reasons_against,
)
from support.objects.signing_requests import node_subject, pkcs10, signing_request

W1 = NodeIdentity(
    host="w1",
    node_name="w1",
    dns_names=frozenset({"w1", "w1.example.org"}),
    addresses=frozenset({"192.0.2.21", "2001:db8::21"}),
    reserved={"cp1": "cp1", "192.0.2.11": "cp1", "192.0.2.10": "the Kubernetes API"},
)
SUBJECT = node_subject("w1")
HONEST = pkcs10(SUBJECT, ["w1"], ["192.0.2.21"])


def reasons(pem=HONEST, identities=(W1,), **spec):
    requester = {"username": "system:node:w1", "groups": ["system:nodes", "system:authenticated"]}
    return reasons_against(signing_request("csr", pem, **{**requester, **spec}), identities)


def with_broken_signature(pem):
    der = x509.load_pem_x509_csr(pem).public_bytes(Encoding.DER)
    body = encodebytes(der[:-1] + bytes([der[-1] ^ 1]))
    return b"-----BEGIN CERTIFICATE REQUEST-----\n" + body + b"-----END CERTIFICATE REQUEST-----\n"


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"usages": ["key encipherment", "digital signature", "server auth"]},
        {"pem": pkcs10(SUBJECT, ["w1", "W1.example.org"], ["192.0.2.21", "2001:db8:0::21"])},
    ],
)
def test_a_node_may_ask_for_what_is_its_own(case):
    assert reasons(**case) == []


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"signerName": "kubernetes.io/kube-apiserver-client"}, "its signer is"),
        ({"usages": ["digital signature", "server auth", "client auth"]}, "its usages are"),
        ({"usages": ["digital signature"]}, "its usages are"),
        ({"groups": ["system:authenticated"]}, "is not a node"),
        ({"pem": with_broken_signature(HONEST)}, "signature is invalid"),
        ({"pem": b"nonsense"}, "well-formed"),
        ({"pem": HONEST + HONEST}, "exactly one"),
        ({"pem": pkcs10(node_subject("cp1"), ["w1"])}, "its subject is"),
        ({"pem": pkcs10(f"{SUBJECT},O=system:masters", ["w1"])}, "its subject is"),
        ({"pem": pkcs10(SUBJECT)}, "no name or address"),
        ({"pem": pkcs10(SUBJECT, ["w1"], extension=x509.BasicConstraints(True, None))}, "extension 2.5.29.19"),
        ({"pem": pkcs10(SUBJECT, ["w1"], other_names=[x509.RFC822Name("w1@example.org")])}, "neither a DNS name"),
        ({"pem": pkcs10(SUBJECT, ["w1", "cp1"])}, "name 'cp1', which belongs to cp1"),
        ({"pem": pkcs10(SUBJECT, ["*.example.org"])}, "Talos does not report for w1"),
        ({"pem": pkcs10(SUBJECT, ["192.0.2.21"])}, "Talos does not report for w1"),
        ({"pem": pkcs10(SUBJECT, ["w1"], ["192.0.2.99"])}, "Talos does not report for w1"),
        ({"identities": []}, "no host of the inventory"),
        ({"identities": [W1, replace(W1, host="w2")]}, "w1 and w2 share the name w1"),
        ({"identities": [replace(W1, warnings=["w1 was removed"])]}, "w1 was removed"),
    ],
)
def test_one_flaw_is_enough_to_leave_a_request_alone(case, reason):
    (found,) = reasons(**case)
    assert reason in found


def test_a_node_that_took_the_endpoints_address_does_not_get_it():
    holder = replace(W1, addresses=frozenset({"192.0.2.10"}))
    assert reasons(pkcs10(SUBJECT, ["w1"], ["192.0.2.10"]), [holder]) == [
        "it asks for the address '192.0.2.10', which belongs to the Kubernetes API"
    ]


def test_a_node_that_took_anothers_name_cannot_vouch_for_it():
    renamed = replace(W1, node_name="cp1")
    found = reasons(pkcs10(node_subject("cp1"), addresses=["192.0.2.21"]), [renamed], username="system:node:cp1")
    assert found == ["w1 calls itself cp1, which belongs to cp1"]


def test_every_reason_is_given():
    assert len(reasons(pkcs10(node_subject("cp1"), ["cp1"], ["192.0.2.11"]), usages=["client auth"])) == 4
