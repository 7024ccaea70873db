"""Kubelet certificates and issued credentials."""

import json
import shutil
import subprocess
from base64 import b64decode
from datetime import datetime, timedelta

import pytest
import yaml
from cryptography import x509

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.kubelet_certificates.approval import review_requests
from support.in_process import open_context, run_module
from support.lab import BIN, IN_MEMORY, Lab, wait_until
from support.objects.signing_requests import node_subject, pkcs10, signing_request
from support.project import Project

pytestmark = pytest.mark.also_real
needs_built_in_roles = pytest.mark.skipif(IN_MEMORY, reason="only the real API server has Kubernetes's built-in roles")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("identity"), controlplanes=1, workers=1, no_storage=True) as running:
        project = Project(running.directory)
        project.set(talos_gitops="none", talos_kubelet_serving_certs=True)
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
    assert approve(lab) == {"changed": False, "changed_hosts": [], "approved": {}, "left_alone": {}}
    assert len(lab.calls()) == calls


def test_a_restarted_kubelet_that_has_kept_its_certificate_is_not_waited_for(lab):
    warnings = []
    assert not approve(lab, {"restarted": ["w1"]}, warnings=warnings)["changed"]
    assert warnings == []


def test_a_renewal_is_approved_but_not_in_check_mode_nor_outside_the_limit(lab):
    submit(lab, "renewal", pkcs10(node_subject("w1"), ["w1"], [lab.address("w1")]))
    assert approve(lab, limit=["cp1"]) == {"changed": False, "changed_hosts": [], "approved": {}, "left_alone": {}}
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


def test_a_machine_that_is_not_the_recorded_one_vouches_for_nothing(lab):
    def record_uuid(uuid):
        context = open_context(lab.directory)
        context.session.records.update(lambda record: setattr(record.entry("w1"), "uuid", uuid))
        context.close()

    submit(lab, "replaced", pkcs10(node_subject("w1"), ["w1"], [lab.address("w1")]))
    record_uuid("another")
    (reason,) = approve(lab)["left_alone"]["replaced"]
    assert "is not the one recorded" in reason
    record_uuid(lab.machines()["w1"]["uuid"])
    assert approve(lab)["approved"] == {"replaced": "w1"}


def test_a_restarted_kubelet_that_never_asks_causes_a_warning_although_its_earlier_request_is_listed(lab):
    for request in lab.get("csr"):
        if not request["status"]:
            lab.kubectl("delete", "csr", request["metadata"]["name"])
    context = open_context(lab.directory, talos_wait_timeout=1)
    context.session.talos.list_folder = lambda *_: ["kubelet-client-current.pem"]
    assert review_requests(context.session, context.session.cluster.nodes, [context.node]).approved == {}
    (warning,) = context.controller.warnings
    assert "to get a serving certificate: cp1" in warning


@pytest.fixture(scope="module")
def reader(lab):
    run = Project(lab.directory).run("credentials", "-vvv", talos_credentials_talosconfig=True)
    folder = lab.cluster_dir / "out" / "credentials" / "reader"
    run.says(f"wrote reader credentials to {folder}")
    assert "LS0tLS1" not in run.output
    return folder


def may(folder, *action):
    options = ("--kubeconfig", folder / "kubeconfig", "--cache-dir", folder.parent / "cache")
    result = subprocess.run([BIN / "kubectl", *options, "auth", "can-i", *action], capture_output=True, text=True)
    assert result.stdout.strip() in ("yes", "no"), result.stderr
    return result.stdout.strip() == "yes"


def talosctl(lab, folder, *arguments, host="w1"):
    options = ("--talosconfig", folder / "talosconfig", "--nodes", lab.address(host))
    return lab.talosctl(*options, *arguments)


@needs_built_in_roles
def test_a_reader_sees_the_cluster_but_no_kubernetes_secret_and_changes_nothing(lab, reader):
    wait_until(lambda: may(reader, "list", "pods", "--all-namespaces"), "the reader's rights")
    assert may(reader, "list", "nodes")
    assert not may(reader, "get", "secrets", "--namespace", "kube-system")
    assert not may(reader, "update", "configmap/bronze-talos", "--namespace", "kube-system")
    assert not may(reader, "patch", "nodes")


def test_a_reader_can_neither_read_a_machine_config_nor_reboot(lab, reader):
    assert talosctl(lab, reader, "get", "hostname").returncode == 0
    assert "PermissionDenied" in talosctl(lab, reader, "get", "machineconfig").stderr
    assert "PermissionDenied" in talosctl(lab, reader, "reboot", "--wait=false").stderr


def test_a_readers_talosconfig_shows_the_bootstrap_token_so_the_default_has_none(lab, reader):
    token_secret = open_context(lab.directory).session.bundle.bootstrap_token.partition(".")[2]
    assert token_secret in talosctl(lab, reader, "get", "manifests", "--output=yaml", host="cp1").stdout

    run_module(lab.directory, "talos_credentials", options={"user": "auditor"})
    auditor = reader.with_name("auditor")
    assert [path.name for path in auditor.glob("*config")] == ["kubeconfig"]


@needs_built_in_roles
def test_a_kubeconfig_has_the_rights_of_its_role_whatever_the_user_is_called(lab, reader):
    for options in ({"user": "auditor"}, {"role": "operator"}, {"role": "admin"}):
        run_module(lab.directory, "talos_credentials", options=options, talos_kubeconfig="expired\nlong ago")
    assert may(reader.with_name("auditor"), "list", "nodes")
    assert not may(reader.with_name("operator"), "get", "secrets")
    assert may(reader.with_name("admin"), "get", "secrets")


@needs_built_in_roles
def test_status_needs_only_a_readers_credentials(lab, reader, tmp_path):
    job = Project(tmp_path)
    job.cluster_dir.mkdir(parents=True)
    shutil.copy(lab.inventory, job.inventory)
    job.set(talos_talosconfig=str(reader / "talosconfig"), talos_kubeconfig=(reader / "kubeconfig").read_text())
    run = job.run("status", "-vvv").says("v1.34.3 yes leader ready in-service", "v1.34.3 yes - - in-service")
    run.says("is ready, and cp1 holds the VIP")
    run.says("Talos CA", "Kubernetes CA", "talos_talosconfig", "talos_kubeconfig", " 7h")
    assert "WARNING" not in run.output
    assert "LS0tLS1" not in run.output
    # What a reader may not see must not count against the cluster.
    run.says("No run is in progress", "kubelet client", "these credentials may not read it", "healthy, as far as")
    assert "ailments" not in run_module(tmp_path, "talos_info", options={"fail_on_unhealthy": True})

    with pytest.raises(Refusal, match="the node is already configured"):
        run_module(tmp_path, "talos_secrets")
    assert list(job.cluster_dir.iterdir()) == []


def test_status_can_show_hosts_outside_the_play(lab):
    result = run_module(lab.directory, "talos_info", options={"nodes": ["w1"]}, limit=["cp1"])
    assert [row["host"] for row in result["clusters"]["lab"]["nodes"]] == ["w1"]


def test_status_says_when_it_has_no_credentials(lab, tmp_path):
    status = run_module(lab.directory, "talos_info", talos_cluster_dir=str(tmp_path))["clusters"]["lab"]
    assert {row["stage"] for row in status["nodes"]} == {"foreign"}
    assert [each["code"] for each in status["findings"]] == ["wrong-bundle"]


def test_status_with_the_bundle_lists_every_authority_and_written_config(lab, reader):
    rows = run_module(lab.directory, "talos_info")["clusters"]["lab"]["certificates"]
    left = {row["name"]: datetime.fromisoformat(row["expires"]) - lab.clock.now() for row in rows}
    assert all(left[f"{name} CA"].days > 3600 for name in ("Talos", "Kubernetes", "Kubernetes aggregator", "etcd"))
    assert left["out/kubeconfig"].days == 364
    assert timedelta(hours=7) < left["out/credentials/reader/talosconfig"] <= timedelta(hours=8)


def test_credentials_are_issued_while_another_run_holds_the_lease_and_despite_given_ones(lab, reader):
    other = open_context(lab.directory)
    other.session.before_write()
    try:
        for role in ("operator", "admin"):
            run_module(lab.directory, "talos_credentials", options={"role": role}, talos_kubeconfig="expired\nlong ago")
    finally:
        other.close()
    operator, admin = reader.with_name("operator"), reader.with_name("admin")
    assert "PermissionDenied" in talosctl(lab, operator, "get", "machineconfig").stderr
    assert talosctl(lab, admin, "get", "machineconfig").returncode == 0


@pytest.mark.parametrize(
    ("authority", "cause"), [("os", "another certificate authority"), ("k8s", "older than the cluster's")]
)
def test_a_stale_bundle_issues_no_credentials(lab, tmp_path, authority, cause):
    session = open_context(lab.directory).session
    other = yaml.safe_load(session.talosctl.generate_secrets(session.settings.config_contract))
    stale = yaml.safe_load((lab.cluster_dir / "secrets.yaml").read_text())
    stale["certs"][authority] = other["certs"][authority]
    (tmp_path / "secrets.yaml").write_text(yaml.safe_dump(stale))
    with pytest.raises(Refusal, match=cause):
        run_module(lab.directory, "talos_credentials", options={"role": "admin"}, talos_cluster_dir=str(tmp_path))
    assert not (tmp_path / "out" / "credentials").exists()
