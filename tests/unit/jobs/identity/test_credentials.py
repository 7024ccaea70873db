"""Nothing here dials: the nodes are silent, and roles that need a grant get a stand-in for the API server."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509

from ansible_collections.bronze.talos.plugins.module_utils._base.certificates import ClientIdentity
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import ApiError, Kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.cluster.certificates import (
    certificate_findings,
    read_certificates,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readings import Readings
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines import observe
from ansible_collections.bronze.talos.plugins.module_utils._jobs.identity.credentials import issue_credentials
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.status.text import age_in_words, hours_or_days
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd.pki import new_anchor
from ansible_collections.bronze.talos.plugins.module_utils._talos import client_configs
from support.in_process import run_module
from support.offline import PaperCluster

STRANGER = new_anchor(datetime.now(UTC))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    def no_answer(_transport, address):
        raise Unreachable(f"nothing answers at {address}")

    monkeypatch.setattr(observe, "read_listener", no_answer)
    return PaperCluster(tmp_path, talos_credentials_role="admin")


def talosconfig(identity):
    return client_configs.talosconfig("lab", identity, [])


def test_credentials_carry_the_role_user_and_lifetime_in_private_files(cluster):
    result = run_module(cluster.directory, "talos_credentials", options={"user": "on-call", "lifetime": "90m"})
    for name, group in (("talosconfig", "os:admin"), ("kubeconfig", "system:masters")):
        path = Path(result[name])
        identity = getattr(client_configs, f"{name}_identity")(path.read_text(), name)
        subject = x509.load_pem_x509_certificate(identity.certificate).subject.rfc4514_string()
        assert subject == f"CN=bronze-talos:on-call,O={group}"
        assert timedelta(minutes=80) < identity.expires - datetime.now(UTC) <= timedelta(minutes=90)
        assert path == cluster.cluster_dir / "out" / "credentials" / "on-call" / name
        assert path.stat().st_mode & 0o777 == 0o600
    assert (cluster.cluster_dir / "out" / ".gitignore").is_file()


@pytest.fixture
def without_etcd(monkeypatch):
    def fail(*_, **__):
        raise ApiError("GET", 500, {"message": "etcdserver: request timed out"})

    monkeypatch.setattr(Kubernetes, "request", fail)


@pytest.mark.usefixtures("without_etcd")
@pytest.mark.parametrize(
    ("role", "asked", "files"),
    [
        ("reader", None, {"kubeconfig"}),
        ("reader", "false", {"kubeconfig"}),
        ("reader", "true", {"kubeconfig", "talosconfig"}),
        ("operator", None, {"kubeconfig", "talosconfig"}),
        ("admin", False, {"kubeconfig"}),
    ],
)
def test_a_reader_gets_a_talosconfig_only_on_request(cluster, role, asked, files):
    variables = {} if asked is None else {"talos_credentials_talosconfig": asked}
    result = run_module(cluster.directory, "talos_credentials", options={"role": role}, **variables)
    assert {path.name for path in Path(result["kubeconfig"]).parent.glob("*config")} == files
    assert {name for name in ("kubeconfig", "talosconfig") if result[name]} == files


@pytest.mark.usefixtures("without_etcd")
def test_a_former_admins_folder_loses_its_talosconfig_but_not_in_check_mode(cluster):
    earlier = Path(run_module(cluster.directory, "talos_credentials", options={"user": "jo"})["talosconfig"])
    as_reader = {"user": "jo", "role": "reader"}
    run_module(cluster.directory, "talos_credentials", options=as_reader, check_mode=True)
    assert earlier.exists()
    run_module(cluster.directory, "talos_credentials", options=as_reader)
    assert not earlier.exists()


def test_an_earlier_talosconfig_that_cannot_be_removed_stops_the_run(cluster):
    folder = cluster.cluster_dir / "out" / "credentials" / "admin"
    (folder / "talosconfig").mkdir(parents=True)
    with pytest.raises(Refusal, match="talosconfig of an earlier run cannot be removed"):
        run_module(cluster.directory, "talos_credentials", options={"talosconfig": False})
    assert not (folder / "kubeconfig").exists()


@pytest.mark.usefixtures("without_etcd")
def test_credentials_are_issued_while_the_api_server_has_no_etcd(cluster):
    result = run_module(cluster.directory, "talos_credentials", options={"role": "operator"})
    assert Path(result["talosconfig"]).is_file()


def test_clusters_that_share_a_folder_do_not_overwrite_each_other(cluster, tmp_path):
    result = run_module(cluster.directory, "talos_credentials", talos_credentials_dir=str(tmp_path / "shared"))
    assert result["kubeconfig"] == str(tmp_path / "shared" / "lab" / "admin" / "kubeconfig")


def test_git_does_not_stage_credentials_in_a_folder_of_the_checkout(cluster, tmp_path):
    checkout = tmp_path / "checkout"
    subprocess.run(["git", "init", "--quiet", checkout], check=True)
    run_module(cluster.directory, "talos_credentials", talos_credentials_dir=str(checkout / "issued"))
    staged = subprocess.run(
        ["git", "add", "--all", "--dry-run"], cwd=checkout, capture_output=True, text=True, check=True
    )
    assert len(list(checkout.glob("issued/lab/admin/*config"))) == 2
    assert "config'" not in staged.stdout


def test_check_mode_writes_no_credentials_and_improvises_no_bundle(cluster):
    assert run_module(cluster.directory, "talos_credentials", check_mode=True)["changed"]
    assert not (cluster.cluster_dir / "out").exists()
    (cluster.cluster_dir / "secrets.yaml").unlink()
    with pytest.raises(Refusal, match="bundle does not exist"):
        run_module(cluster.directory, "talos_credentials", check_mode=True)


def test_an_awx_job_does_not_issue_credentials_that_vanish_with_it(cluster, monkeypatch):
    monkeypatch.chdir(cluster.directory)
    context = cluster.context()
    context.controller.under_awx = True
    with pytest.raises(Refusal, match="would vanish with this job"):
        issue_credentials(context.session)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("lifetime", 8), ("lifetime", "0h"), ("lifetime", "366d"), ("role", "root"), ("user", "../x"), ("user", "a:b")],
)
def test_a_bad_request_names_its_variable(cluster, variable, value):
    with pytest.raises(Refusal, match=f"talos_credentials_{variable}"):
        run_module(cluster.directory, "talos_credentials", **{f"talos_credentials_{variable}": value})


def test_given_credentials_that_cannot_work_are_refused_without_being_shown(cluster):
    good, expired = (STRANGER.issue("me", "os:reader", timedelta(minutes=minutes)) for minutes in (9, -9))
    causes = {
        talosconfig(expired): "its certificate expired at",
        talosconfig(ClientIdentity(good.ca, good.certificate, expired.key)): "it is not a talosconfig",
        client_configs.kubeconfig("lab", good, "https://192.0.2.10:6443"): "it is not a talosconfig",
        talosconfig(good).replace("\n", " "): "it is not a talosconfig",
    }
    for text, cause in causes.items():
        with pytest.raises(Refusal, match=f"^talos_talosconfig: {cause}") as refusal:
            _ = cluster.context(talos_talosconfig=text).session.talos_identity
        assert "LS0t" not in str(refusal.value)


def test_nothing_is_rendered_from_a_bundle_that_did_not_issue_the_given_talosconfig(cluster):
    with pytest.raises(Refusal, match="talos_talosconfig: it was not issued from the bundle"):
        cluster.render(talos_talosconfig=talosconfig(STRANGER.issue("me", "os:admin", timedelta(hours=1))))


def test_given_credentials_are_never_paired_with_a_throwaway_bundle(cluster):
    (cluster.cluster_dir / "secrets.yaml").unlink()
    given = talosconfig(STRANGER.issue("me", "os:admin", timedelta(hours=1)))
    with pytest.raises(Refusal, match="replace it only together"):
        _ = cluster.context(check_mode=True, talos_talosconfig=given).session.kubernetes_identity


def test_an_authority_that_ends_soon_causes_a_warning(cluster):
    old = new_anchor(datetime.now(UTC) - timedelta(days=3640))
    context = cluster.context(talos_talosconfig=talosconfig(old.issue("me", "os:reader", timedelta(hours=1))))
    readings = Readings("lab", {})
    (warning,) = certificate_findings(read_certificates(context.session, readings), readings)
    assert "the Talos CA is valid only until" in warning.cause


@pytest.mark.parametrize(("minutes", "text"), [(-1, "0m"), (59, "59m"), (65, "1h05m"), (2879, "47h59m"), (2880, "2d")])
def test_time_left_is_readable(minutes, text):
    assert hours_or_days(timedelta(minutes=minutes)) == text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-5, "less than a minute"), (59, "less than a minute"), (150, "2 min"), (3900, "1 h 5 min"), (172800, "2 days")],
)
def test_an_age_is_readable(seconds, text):
    assert age_in_words(timedelta(seconds=seconds)) == text


def test_the_admin_files_refuse_an_option_that_would_not_limit_them(tmp_path):
    paper = PaperCluster(tmp_path)
    with pytest.raises(Refusal) as caught:
        run_module(paper.directory, "talos_credentials admin_files=true role=reader")
    assert [problem.subject for problem in caught.value.problems] == ["role"]
    assert not (paper.cluster_dir / "out" / "kubeconfig").exists()
    assert run_module(paper.directory, "talos_credentials admin_files=true")["changed"]
    assert (paper.cluster_dir / "out" / "kubeconfig").exists()
