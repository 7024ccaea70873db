"""What `talos_proxy` changes for a cluster: the addresses of its names, and its client configs."""

import os
from pathlib import Path
from unittest import mock

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import Encoding

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import NothingArrived, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.proxy import ProxyAddress, ProxyFailure
from ansible_collections.bronze.talos.plugins.module_utils._clients.proxied_names import addresses_behind
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster import client_files
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.hardware import read_hardware
from lab.talos import pki
from support.offline import PaperCluster

PROXY, WITH_PASSWORD = "socks5h://jump.test", "http://me:MARKER%2F@jump.test:3128"
NAME, OWN, VIP, STORAGE, FORMER = "w1.test", "192.0.2.21", "192.0.2.10", "198.51.100.21", "192.0.2.99"


@pytest.fixture
def paper(tmp_path):
    return PaperCluster(tmp_path)


@pytest.fixture
def machines(paper, monkeypatch):
    """The certificate that the proxy finds at each name or address."""
    shown = {}

    def server_certificate(_, host, *__):
        if host not in shown:
            raise ConnectionRefusedError
        return shown[host]

    monkeypatch.setattr(Transport, "server_certificate", server_certificate)
    paper.set("w1", ansible_host=NAME)
    return shown


def certificate(*names):
    return pki.issue(None, "apid", names=names).certificate.public_bytes(Encoding.DER)


def address_of_w1(paper, local_dns=None, **variables):
    context = paper.context(**variables)
    context.controller.resolve = lambda name: local_dns or name
    return context.session.cluster.node("w1").address


def test_without_a_proxy_this_machine_resolves_a_name(paper, machines):
    assert address_of_w1(paper, local_dns="192.0.2.77") == "192.0.2.77"
    with pytest.raises(Refusal, match=r"several hosts have the address 192\.0\.2\.22"):
        address_of_w1(paper, local_dns="192.0.2.22")


def test_behind_a_proxy_a_name_stands_for_the_address_that_the_node_still_has(paper, machines):
    own = certificate("127.0.0.1", "2001:db8::21", VIP, FORMER, OWN, STORAGE)
    machines.update(dict.fromkeys([NAME, OWN, VIP, "127.0.0.1", "2001:db8::21"], own), **{FORMER: certificate(FORMER)})
    assert address_of_w1(paper, local_dns="203.0.113.1", talos_proxy=PROXY) == OWN


def test_a_node_that_answers_at_several_addresses_is_not_guessed_at(paper, machines):
    machines.update(dict.fromkeys([NAME, OWN, STORAGE], certificate(OWN, STORAGE)))
    with pytest.raises(Refusal, match=f"answers at {OWN} and {STORAGE}"):
        address_of_w1(paper, talos_proxy=PROXY)
    assert address_of_w1(paper, local_dns=STORAGE, talos_proxy=PROXY) == STORAGE


def test_the_name_of_a_machine_that_is_off_is_resolved_once_it_is_on(paper, machines):
    assert address_of_w1(paper, talos_proxy=PROXY) == NAME
    transport = Transport().through(ProxyAddress.parse(PROXY))
    with pytest.raises(NothingArrived, match=f"nothing answers at {NAME}"):
        transport.locate(NAME)
    machines.update(dict.fromkeys([NAME, OWN], certificate(OWN)))
    assert transport.locate(NAME) == OWN


def test_an_address_is_left_out_if_the_proxy_forbids_it_but_not_if_the_proxy_has_died():
    own, failure = certificate(VIP), ProxyFailure(ProxyAddress.parse(PROXY), "fails", "")
    assert addresses_behind(NAME, mock.Mock(side_effect=[own, failure, own])) == []
    with pytest.raises(ProxyFailure):
        addresses_behind(NAME, mock.Mock(side_effect=[own, failure, failure]))


def test_a_failed_proxy_does_not_pass_for_an_address_without_a_member():
    talos = mock.Mock()
    talos.transport.server_certificate.side_effect = ProxyFailure(ProxyAddress.parse(PROXY), "is down", "")
    with pytest.raises(ProxyFailure):
        read_hardware(talos, OWN)


def test_the_client_configs_name_a_proxy_without_a_password(paper):
    session = paper.context(talos_proxy=PROXY).session
    talosconfig, kubeconfig = (yaml.safe_load(path.read_text()) for path in client_files.ensure_admin_files(session))
    assert talosconfig["contexts"]["lab"]["proxy-url"] == "socks5://jump.test:1080"
    assert kubeconfig["clusters"][0]["cluster"]["proxy-url"] == "socks5://jump.test:1080"
    assert client_files.helm_kubeconfig(session) == str(paper.cluster_dir / "out" / "kubeconfig")


def test_only_helm_gets_the_password_and_only_in_a_private_file_that_is_removed(paper):
    session = paper.context(talos_proxy=WITH_PASSWORD).session
    assert not [path for path in client_files.ensure_admin_files(session) if "jump.test" in path.read_text()]

    first, _ = map(Path, client_files.helm_kubeconfig(session).split(os.pathsep))
    assert yaml.safe_load(first.read_text())["clusters"][0]["cluster"]["proxy-url"] == WITH_PASSWORD
    assert not first.stat().st_mode & 0o077
    client_files.remove_helm_kubeconfig(session)
    assert not first.exists()
    assert session.redactor.mask("MARKER/") == "<redacted>"
