"""What differs on macOS. The hosted workflow runs this there too."""

import os
import resource
import socket
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients import secret_paths, sockets, transport
from ansible_collections.bronze.talos.plugins.module_utils._clients.processes import describe_process, has_ended
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.plugin_utils._open_files import raise_open_file_limit
from support.offline import PaperCluster


def test_a_forked_worker_never_calls_getaddrinfo(monkeypatch):
    monkeypatch.setattr(sockets, "sys", SimpleNamespace(platform="darwin", executable=sys.executable))
    monkeypatch.delattr(socket, "getaddrinfo")
    with socket.create_server(("127.0.0.1", 0)) as server:
        Transport().connect("127.0.0.1", server.getsockname()[1], 10)
    assert "127.0.0.1" in sockets.addresses_of("localhost")
    with pytest.raises(socket.gaierror, match="not a valid DNS name"):
        sockets.addresses_of("a..b")


def test_a_dead_run_is_told_from_a_live_one():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as run:
        description = describe_process(run.pid)
        assert not has_ended(description)
    assert has_ended(description)


def test_the_default_limit_of_open_files_is_raised():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        raise_open_file_limit()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= 1024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("has_own", [True, False])
def test_only_a_python_without_cas_uses_those_of_the_system(tmp_path, monkeypatch, has_own):
    (system := tmp_path / "cert.pem").touch()
    monkeypatch.setattr(transport, "SYSTEM_CAS", system)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: SimpleNamespace(cafile=has_own, capath=None))
    assert Transport().web(None, {}).connection_pool_kw["ca_certs"] == (None if has_own else os.fspath(system))


def test_talosctl_and_tls_read_from_named_pipes_and_the_files_of_finder_are_no_patches(tmp_path, monkeypatch):
    monkeypatch.setattr(secret_paths, "CAN_REOPEN_DESCRIPTORS", False)
    paper = PaperCluster(tmp_path)
    paper.write("group_patches/all/labels.yaml", "machine: {nodeLabels: {rack: one}}")
    for name in (".DS_Store", "all/.DS_Store", "all/._labels.yaml", "all/._old.tpl", "._all"):
        paper.write(f"group_patches/{name}", b"\0\5\x16\7\0\2\xff")
    assert "rack: one" in paper.render().text
    session = paper.context().session
    assert not list(session.patch_files.unused())
    assert Transport().https(session.kubernetes_identity)


def test_a_patch_folder_in_another_case_is_not_the_hosts_own(tmp_path):
    paper = PaperCluster(tmp_path)
    path = paper.write("host_patches/W1/labels.yaml", "machine: {nodeLabels: {rack: one}}")
    session = paper.context().session
    # On Linux, this makes the folder open under both names, although a listing has shown only one.
    session.patch_files.files_of(session.cluster.node("cp1"))
    if not (own := path.parent.with_name("w1")).exists():
        own.symlink_to("W1")
    assert not session.patch_files.files_of(session.cluster.node("w1"))
