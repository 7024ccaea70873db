"""The lab's machines, driven by plain talosctl with none of the collection in between."""

import hashlib
import json
import signal
import socket
import subprocess
import sys
import urllib.request
from datetime import timedelta

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import read_listener
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from support.lab import BIN, Lab, needs_talosctl, wait_until

pytestmark = [pytest.mark.long, pytest.mark.extended]

LONGHORN_SCHEMATIC = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245"
CONTROLPLANES = ("cp1", "cp2", "cp3")


class Admin:
    """Someone with talosctl and a directory of configs."""

    def __init__(self, lab):
        self.lab = lab
        self.variables = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]
        self.talosconfig = lab.cluster_dir / "talosconfig"
        endpoint = self.variables["talos_endpoint"]
        options = ("--kubernetes-version=1.34.3", "--with-docs=false", "--with-examples=false")
        self.run("gen", "config", "lab", endpoint, *options)

    def run(self, *arguments, check=True):
        command = [BIN / "talosctl", *arguments]
        environment = {"TALOSCONFIG": str(self.talosconfig), "HOME": str(self.lab.directory)}
        result = subprocess.run(
            command, cwd=self.lab.cluster_dir, env=environment, capture_output=True, text=True, timeout=300, check=False
        )
        assert not (check and result.returncode), result.stderr
        return result

    def on(self, host, *arguments, via=None, check=True):
        return self.run(*arguments, "-e", self.lab.address(via or host), "-n", self.lab.address(host), check=check)

    def refusal(self, host, *arguments):
        result = self.on(host, *arguments, check=False)
        assert result.returncode
        return result.stderr

    def spec(self, host, *arguments):
        result = self.on(host, "get", *arguments, "-o", "json", check=False)
        return json.loads(result.stdout)["spec"] if result.stdout else {}

    def apply(self, host, *options, patches=(), check=True):
        file = "controlplane.yaml" if host.startswith("cp") else "worker.yaml"
        patches = [{"apiVersion": "v1alpha1", "kind": "HostnameConfig", "hostname": host, "auto": "off"}, *patches]
        flags = [f"--config-patch={json.dumps(patch)}" for patch in patches]
        return self.on(host, "apply-config", "-f", file, *flags, *options, check=check)

    def wait_for_stage(self, host, stage, *options):
        wait_until(lambda: self.spec(host, "machinestatus", *options).get("stage") == stage, f"{host} to be {stage}")

    def install(self, *hosts):
        for host in hosts:
            self.apply(host, "--insecure")
        for host in hosts:
            wait_until(lambda host=host: self.spec(host, "services", "cri").get("healthy"), f"{host} to boot")

    def api_answers(self):
        with socket.socket() as probe:
            return not probe.connect_ex((self.variables["talos_endpoint"].split("/")[2].split(":")[0], 6443))

    def register_longhorn_schematic(self):
        extensions = ["siderolabs/iscsi-tools", "siderolabs/util-linux-tools"]
        body = json.dumps({"customization": {"systemExtensions": {"officialExtensions": extensions}}})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(opener.open(f"{self.variables['talos_image_factory']}/schematics", body.encode()))["id"]

    def installer(self, version):
        registry = self.variables["talos_image_factory"].removeprefix("http://")
        return f"{registry}/metal-installer/{LONGHORN_SCHEMATIC}:{version}"


@pytest.fixture
def admin(tmp_path):
    with Lab(tmp_path, workers=1, reboot_seconds=0.3, in_memory=False) as lab:
        yield Admin(lab)


@pytest.fixture
def cluster(admin):
    admin.apply("w1", "--insecure")
    admin.install(*CONTROLPLANES)
    assert "connection refused" in admin.refusal("w1", "version")
    assert not admin.api_answers()
    admin.on("cp1", "bootstrap")
    for host in (*CONTROLPLANES, "w1"):
        admin.wait_for_stage(host, "running")
    wait_until(admin.api_answers, "the Kubernetes API")
    return admin


def test_maintenance_mode_shows_disks_and_hides_the_rest(admin):
    assert admin.spec("cp1", "disks", "sdb", "-i")["transport"] == "usb"
    assert "not implemented in maintenance mode" in admin.refusal("cp1", "version", "-i")
    assert "not authorized" in admin.refusal("cp1", "get", "mc", "-i")
    assert "unknown authority" in admin.refusal("cp1", "version")
    machines = admin.lab.machines()
    wrong = admin.apply("cp1", "-i", "--cert-fingerprint", machines["cp2"]["fingerprint"], check=False)
    assert "doesn't match the provided fingerprints" in wrong.stderr
    assert admin.lab.writes() == []

    admin.apply("cp1", "-i", "--cert-fingerprint", machines["cp1"]["fingerprint"])
    admin.wait_for_stage("cp1", "booting")
    assert "certificate required" in admin.refusal("cp1", "get", "disks", "-i")
    assert "no such file or directory" in admin.refusal("cp1", "list", "/var/lib/etcd/member")

    admin.on("cp1", "config", "new", "reader", "--roles=os:reader")
    assert "not authorized" in admin.refusal("cp1", "--talosconfig=reader", "get", "mc")
    assert "not authorized" in admin.refusal("cp1", "--talosconfig=reader", "reboot", "--wait=false")
    admin.on("cp1", "--talosconfig=reader", "get", "machinestatus")


def test_an_install_is_stuck_until_its_schematic_is_registered(admin):
    volume = {
        "apiVersion": "v1alpha1",
        "kind": "UserVolumeConfig",
        "name": "data",
        "provisioning": {"diskSelector": {"match": "disk.size > 500u * GB && !system_disk"}, "maxSize": "100%"},
    }
    admin.apply("cp1", "-i", patches=[{"machine": {"install": {"image": admin.installer("v1.12.6")}}}, volume])
    wait_until(lambda: "stuck installing" in (admin.lab.directory / "lab" / "lab.log").read_text(), "the install")
    assert "connection refused" in admin.refusal("cp1", "bootstrap")
    assert admin.register_longhorn_schematic() == LONGHORN_SCHEMATIC
    admin.wait_for_stage("cp1", "booting")
    assert admin.spec("cp1", "extensions", "2")["metadata"]["version"] == LONGHORN_SCHEMATIC
    assert admin.spec("cp1", "mountstatus", "u-data")["source"] == "/dev/nvme0n1p1"


def test_a_configured_machine_answers_as_a_real_one_does(admin):
    admin.install("cp1")
    assert "code = Unimplemented desc = unknown method Memory" in admin.refusal("cp1", "memory")
    assert "doesn't support restart operation" in admin.refusal("cp1", "service", "cri", "restart")
    assert admin.spec("cp1", "volumestatus", "ETCD")["type"] == "directory"
    certificate = read_listener(Transport(), admin.lab.address("cp1")).certificate
    assert certificate.not_valid_after_utc - certificate.not_valid_before_utc == timedelta(hours=24)


@pytest.mark.parametrize("minor", [pytest.param(minor, marks=needs_talosctl(minor)) for minor in (13, 14)])
def test_a_newer_machine_in_maintenance_mode_serves_a_reader(tmp_path, minor):
    with Lab(tmp_path, controlplanes=1, workers=0, talos_version=f"v1.{minor}.0", in_memory=False) as lab:
        admin = Admin(lab)
        assert f"v1.{minor}.0" in admin.on("cp1", "version", "-i").stdout
        assert "not authorized" in admin.refusal("cp1", "reset", "--insecure", "--wait=false")
        assert "Staged configuration" in admin.apply("cp1", "-i", "--mode=staged", "--dry-run").stderr


def test_apply_modes_follow_talos(admin):
    admin.install("cp1")
    needs_reboot = [{"machine": {"env": {"MARK": "staged"}}}]
    assert "immediate mode" in admin.apply("cp1", "--mode=no-reboot", patches=needs_reboot, check=False).stderr
    too_new = [{"machine": {"kubelet": {"image": "kubelet:v1.99.0"}}}]
    assert "too new" in admin.apply("cp1", patches=too_new, check=False).stderr
    assert "No changes." in admin.apply("cp1", "--dry-run").stderr
    admin.apply("cp1", "--mode=staged", patches=needs_reboot)
    assert "MARK" in admin.spec("cp1", "mc", "persistent")
    assert "MARK" not in admin.spec("cp1", "mc", "v1alpha1")

    link = {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": "192.0.2.9/24"}]}
    admin.apply("cp1", "--mode=try", "--timeout=8s", patches=[link])
    assert "connection refused" in admin.refusal("cp1", "version")
    assert "192.0.2.9" not in wait_until(lambda: admin.spec("cp1", "mc", "v1alpha1"), "the rollback")


def test_a_second_bootstrap_is_accepted_and_trips_the_audit(admin):
    admin.install("cp1")
    admin.lab.fault("slow-etcd", "cp1", "2")
    admin.on("cp1", "bootstrap")
    assert "member" not in admin.on("cp1", "list", "/var/lib/etcd").stdout
    wait_until(lambda: "member" in admin.on("cp1", "list", "/var/lib/etcd").stdout, "etcd's data")
    assert "etcd data directory is not empty" in admin.refusal("cp1", "bootstrap")
    admin.lab.fault("down", "cp1")
    admin.install("cp2")
    assert admin.lab.audit() == []
    admin.on("cp2", "bootstrap")
    harms = wait_until(admin.lab.audit, "the second etcd to start")
    assert [(harm["kind"], harm["host"]) for harm in harms] == [("second bootstrap", "cp2")]


def test_the_vip_follows_the_election_and_not_the_api_servers(cluster):
    def holders():
        addresses = {host: cluster.on(host, "get", "addresses").stdout for host in CONTROLPLANES}
        return [host for host, table in addresses.items() if ".0.10/32" in table]

    def harmed():
        return [harm["host"] for harm in cluster.lab.audit() if harm["kind"] == "endpoint down"]

    cluster.apply("cp1", patches=[{"cluster": {"apiServer": {"extraArgs": {"no-such-flag": "1"}}}}])
    assert (holders(), cluster.api_answers(), harmed()) == (["cp1"], False, ["cp1"])
    wait_until(lambda: cluster.on("cp1", "get", "staticpodstatus").stdout, "the pods' statuses")
    cluster.on("cp1", "service", "kubelet", "restart")
    assert (holders(), cluster.api_answers()) == (["cp2"], True)

    cluster.on("cp2", "etcd", "leave")
    assert harmed() == ["cp1", "cp2"]
    wait_until(cluster.api_answers, "the lease of cp2 to expire")
    assert holders() == ["cp3"]


def test_one_upgrade_is_harmless_and_a_parallel_reboot_trips_the_audit(cluster):
    def is_dns_placed():
        pods = [pod for pod in cluster.lab.get("pods") if pod["metadata"]["name"].startswith("coredns")]
        return len(pods) == 2 and all(pod["spec"].get("nodeName") for pod in pods)

    # A pod that is bound just as the drain begins stays, on a real node too.
    wait_until(is_dns_placed, "CoreDNS to have its nodes")
    cluster.register_longhorn_schematic()
    cluster.lab.fault("fallback", "w1")
    for host, booted in (("w1", "v1.12.6"), ("cp3", "v1.12.7")):
        cluster.on(host, "upgrade", "--image", cluster.installer("v1.12.7"), via="cp1")
        assert cluster.spec(host, "version")["version"] == booted
    assert cluster.lab.audit() == []

    nodes = ",".join(map(cluster.lab.address, CONTROLPLANES))
    cluster.run("reboot", "--wait=false", "-e", cluster.lab.address("cp1"), "-n", nodes)
    wait_until(lambda: "quorum lost" in [harm["kind"] for harm in cluster.lab.audit()], "the harm")


def test_a_wiped_control_plane_joins_again_with_a_new_id(cluster):
    old = cluster.spec("cp3", "etcdmembers", "local")["memberID"]
    cluster.lab.fault("wipe", "cp3")
    cluster.install("cp3")
    assert wait_until(lambda: cluster.spec("cp3", "etcdmembers", "local"), "cp3 to join")["memberID"] != old
    assert old not in cluster.on("cp1", "etcd", "members").stdout


def test_a_snapshot_restores_a_cluster_whose_control_planes_were_wiped(cluster):
    cluster.on("cp1", "kubeconfig", "kubeconfig")
    through_the_vip = ("--kubeconfig", cluster.lab.cluster_dir / "kubeconfig")
    cluster.lab.kubectl(*through_the_vip, "create", "namespace", "kept")
    cluster.on("cp2", "etcd", "snapshot", "db")
    snapshot = (cluster.lab.cluster_dir / "db").read_bytes()
    assert hashlib.sha256(snapshot[:-32]).digest() == snapshot[-32:]

    cluster.on("cp3", "reset", "--reboot", "--system-labels-to-wipe=STATE,EPHEMERAL", via="cp1")
    assert "cp3" not in cluster.on("cp1", "etcd", "members").stdout
    cluster.lab.fault("wipe", "cp1")
    assert not cluster.api_answers()
    cluster.lab.fault("wipe", "cp2")
    cluster.install("cp1")
    cluster.on("cp1", "bootstrap", "--recover-from=db")
    wait_until(cluster.api_answers, "the Kubernetes API")
    assert cluster.lab.get("namespace", "kept")
    assert cluster.lab.audit() == []


def test_faults_move_addresses_and_change_hardware(admin):
    lab, home = admin.lab, admin.lab.address("cp1")
    assert lab.fault("dhcp", "cp1") == lab.address("cp1") != home
    link = {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": f"{home}/16"}]}
    admin.apply("cp1", "-i", patches=[link])
    wait_until(lambda: not admin.run("version", "-e", home, "-n", home, check=False).returncode, "the static address")

    before = lab.machines()
    lab.fault("swap-address", "cp2", "cp3")
    answer = admin.run("get", "systeminformation", "-i", "-n", before["cp2"]["address"], "-o", "json")
    assert json.loads(answer.stdout)["spec"]["uuid"] == before["cp3"]["uuid"]

    lab.fault("second-disk", "w1")
    lab.fault("user-volume", "w1")
    lab.fault("iso-extension", "w1", "siderolabs/intel-ucode")
    assert admin.spec("w1", "disks", "sdc", "-i")["model"] == admin.spec("w1", "disks", "sda", "-i")["model"]
    assert admin.spec("w1", "discoveredvolumes", "sda1", "-i")["partition_label"] == "u-data"
    assert "siderolabs/intel-ucode" in admin.spec("w1", "extensions", "1", "-i")["metadata"]["extraInfo"]


def test_the_api_is_served_only_with_quorum_and_a_config_that_starts_it(cluster):
    assert "kube-proxy" in cluster.on("cp1", "get", "manifests").stdout
    cluster.lab.fault("etcd-unhealthy", "cp2")
    assert "is not healthy" in cluster.refusal("cp1", "upgrade", "--image", "ghcr.io/siderolabs/installer:v1.12.7")
    cluster.lab.fault("down", "cp3")
    assert not cluster.api_answers()
    cluster.lab.fault("clear", "cp2")
    assert cluster.api_answers()

    for host in ("cp1", "cp2"):
        cluster.apply(host, patches=[{"cluster": {"apiServer": {"extraArgs": {"no-such-flag": "true"}}}}])
    assert not cluster.api_answers()
    cluster.apply("cp1", patches=[{"cluster": {"apiServer": {"extraArgs": {"event-ttl": "2h"}}}}])
    wait_until(cluster.api_answers, "the Kubernetes API")
    assert "staticPods" in json.dumps(cluster.spec("cp2", "machinestatus"))


def test_kill_after_kills_a_process_group_at_the_nth_write(admin, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True) as run:
        (tmp_path / "run.pid").write_text(str(run.pid))
        admin.lab.kill_after(2, tmp_path / "run.pid")
        admin.apply("cp1", "-i")
        assert run.poll() is None
        admin.apply("cp2", "-i")
        assert run.wait(timeout=60) == -signal.SIGKILL


def test_a_lab_that_was_started_without_standard_input_can_be_stopped(tmp_path):
    subprocess.run(["sh", "-c", '"$0" up "$1" --controlplanes 1 --workers 0 <&-', BIN / "lab", tmp_path], check=True)
    lab = Lab(tmp_path, in_memory=False)
    lab.down()
    with pytest.raises(AssertionError, match="no lab is running"):
        lab.command("writes")


@pytest.mark.skipif(len(socket.if_nameindex()) == 1, reason="this machine has only loopback")
def test_the_real_argocd_is_refused_where_it_would_listen_beyond_loopback(tmp_path):
    with pytest.raises(AssertionError, match="a network namespace that has only loopback"):
        Lab(tmp_path, controlplanes=1, workers=0, real_gitops=True, in_memory=False).up()
