"""`talos_support_file`, on a cluster with a marker in every kind of secret."""

import json
import stat

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import SECRET, ApiError, Kubernetes
from support.lab import Lab
from support.leaks import leaks_in, unpack
from support.memory.forks import Checkpoint
from support.planted_secrets import IN_CONFIGS, IN_INPUTS, IN_KUBERNETES, MARKERS, WIREGUARD, PlantedCluster
from support.second_cluster import add_second_cluster


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("archive"), controlplanes=1, workers=1, in_memory=True) as lab:
        site = PlantedCluster(lab)
        # A lab in memory takes no notice of a proxy.
        site.set(talos_proxy=f"socks5://me:{MARKERS['proxy']}@127.0.0.1:1")
        site.secrets = {**MARKERS, **WIREGUARD, **site.bundle_secrets()}
        site.quote_in_log("w1", site.secrets.values())
        site.quote_in_event(" and ".join(site.secrets.values()))
        yield site


@pytest.fixture(scope="module")
def in_fork(site):
    return Checkpoint(site.lab).run


def archive_of(site, **variables):
    writes = site.lab.command("writes")
    run = site.attempt("diagnose", talos_support_file="support.tar.gz", **variables)
    assert site.lab.command("writes") == writes
    return run.says("Wrote the support archive"), unpack(site.directory / "support.tar.gz")


def test_every_marker_is_where_it_was_planted(site):
    def missing(kinds, text):
        return set(kinds) - set(leaks_in({"": text}, {kind: site.secrets[kind] for kind in kinds}))

    def talos(*arguments):
        return "".join(site.talosctl(site.lab.address(host), *arguments) for host in ("cp1", "w1"))

    on_machines = talos("get", "machineconfig", "--output=json") + talos("get", "extensions", "--output=json")
    assert missing([*IN_CONFIGS.split(), *WIREGUARD, *site.bundle_secrets()], on_machines) == set()
    objects = [site.lab.get(kind) for kind in ("secrets", "pods", "nodes", "applications.argoproj.io")]
    assert missing(IN_KUBERNETES.split(), json.dumps(objects)) == set()
    inputs = site.inventory.read_text() + (site.cluster_dir / "host_patches/w1/new.yaml").read_text()
    assert missing(IN_INPUTS.split(), inputs) == set()
    assert missing(site.secrets, talos("dmesg")) == missing(site.secrets, json.dumps(site.lab.get("events"))) == set()


def test_the_archive_has_no_marker_and_is_of_use(site, in_fork):
    def case():
        _, files = archive_of(site)
        assert stat.S_IMODE((site.directory / "support.tar.gz").stat().st_mode) == 0o600
        return files

    files = in_fork(case)

    assert leaks_in(files, site.secrets) == {}
    assert files["lab/nodes/w1/dmesg.log"].count("saw ") == 7 * len(site.secrets)
    assert "the probe said <redacted> and <redacted>" in " ".join(files["lab/kubernetes/events.yaml"].split())
    config = next(yaml.safe_load_all(files["lab/nodes/cp1/config.yaml"]))
    assert config["machine"]["install"]["disk"] == "/dev/sda"
    assert config["machine"]["kubelet"]["extraArgs"] == {"provider-id": "<redacted>"}
    status = yaml.safe_load(files["lab/nodes/cp1/status.yaml"])
    assert (status["talos"], status["services"]["etcd"]["state"]) == ("v1.12.6", "Running")
    assert yaml.safe_load(files["lab/inventory.yaml"])["cluster"]["talos_kubernetes_version"] == "v1.34.3"
    assert yaml.safe_load(files["lab/etcd.yaml"])["members"][0]["hostname"] == "cp1"
    assert "starting etcd server" in files["lab/nodes/cp1/etcd.log"]
    assert "Starting" in files["lab/nodes/cp1/kube-apiserver.log"]
    assert "name: planted" in files["lab/kubernetes/pods.yaml"]
    assert "name: planted" in files["lab/kubernetes/applications.argoproj.io.yaml"]
    assert "Missing" not in files["README.md"]
    assert leaks_in(files, {name: site.lab.machines()["w1"][name] for name in ("uuid", "mac")}) == {}
    assert leaks_in(files, {"folder": str(site.directory)}) == {}


@pytest.mark.extended
def test_with_the_api_down_a_node_off_and_a_second_cluster_it_has_the_rest(site, in_fork):
    def case():
        kinds = "registry", "manifest", "bootstrap", "unapplied", "unknowable"
        site.quote_in_log("cp1", [site.secrets[kind] for kind in kinds])
        site.lab.fault("etcd-unhealthy", "cp1")
        site.lab.fault("unplugged", "w1")
        add_second_cluster(site, site.lab, talos_version=MARKERS["secret"])
        began = site.lab.clock.monotonic()
        return *archive_of(site), site.lab.clock.monotonic() - began

    run, files, seconds = in_fork(case)

    assert (run.code, seconds < 60) == (2, True)
    assert leaks_in(files, site.secrets) == {}
    assert "slow fdatasync" in files["lab/nodes/cp1/etcd.log"]
    assert yaml.safe_load(files["lab/findings.yaml"])["findings"][0]["hosts"] == ["w1"]
    for gap in ("config and logs of w1: it is unreachable", "Kubernetes objects", "it was refused for talos_version"):
        assert gap in files["README.md"]


@pytest.mark.extended
def test_a_reader_cannot_know_the_configs_secrets_and_so_gets_no_log(site, in_fork):
    def case():
        site.run("credentials", talos_credentials_talosconfig=True)
        folder = site.cluster_dir / "out" / "credentials" / "reader"
        site.lab.fault("kubelet-down", "w1")
        site.lab.fault("etcd-unhealthy", "cp1")
        (site.cluster_dir / "secrets.yaml").unlink()
        del site.environment["SOPS_AGE_KEY"]
        return archive_of(site, **{f"talos_{name}": str(folder / name) for name in ("talosconfig", "kubeconfig")})[1]

    files = in_fork(case)

    assert leaks_in(files, site.secrets) == {}
    assert [name for name in files if name.endswith((".log", "config.yaml"))] == []
    assert "slow fdatasync" not in files["lab/findings.yaml"]
    assert "etcd" in files["lab/nodes/cp1/status.yaml"]
    assert "config and logs of cp1" in files["README.md"]


@pytest.mark.extended
def test_a_run_that_may_not_read_secrets_gets_no_messages(site, in_fork, monkeypatch):
    pages = Kubernetes.pages

    def forbidding(kubernetes, kind, **options):
        if kind == SECRET:
            raise ApiError("GET secrets", 403, {})
        return pages(kubernetes, kind, **options)

    monkeypatch.setattr(Kubernetes, "pages", forbidding)
    files = in_fork(lambda: archive_of(site)[1])

    assert "name: planted" in files["lab/kubernetes/events.yaml"]
    assert leaks_in({name: text for name, text in files.items() if name.endswith(".yaml")}, site.secrets) == {}
    assert "the messages of objects and events" in files["README.md"]


@pytest.mark.extended
def test_the_file_is_where_the_user_means_and_nothing_else_is_replaced(site, in_fork):
    def case():
        site.run("diagnose", "--check", talos_support_file="~/new/a.zip").says("Would write the support archive")
        assert not (site.home / "new").exists()
        for _ in range(2):
            site.run("diagnose", talos_support_file="~/new/a.zip")
        assert "lab/findings.yaml" in unpack(site.home / "new" / "a.zip")

        before = site.inventory.read_bytes()
        site.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        run = site.fail("diagnose", talos_support_file="inventory.yml").says("exists, and is no support archive")
        assert (site.inventory.read_bytes(), list(run.artifact("bronze_talos_diagnosis"))) == (before, ["lab"])

        site.fail("diagnose", talos_support_file="b.zip", awx_job_id=7).says("would vanish with this job")
        assert not (site.directory / "b.zip").exists()

    in_fork(case)
