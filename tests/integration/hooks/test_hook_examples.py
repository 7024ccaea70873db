"""The files in examples/hooks, with the real ansible-playbook, a lab with real servers, and their own servers.

Every secret here has the word MARKER in it, and the playbooks run with -vvv.
"""

import hashlib
import select
import shutil
import socket
from datetime import UTC, datetime
from pathlib import Path

import pyrage
import pytest
import urllib3

from support import hook_servers
from support.hook_files import write_tasks
from support.hook_servers import LOOPBACK, needs
from support.lab import wait_until
from support.paths import ROOT
from support.rolling import BARE, running_cluster

pytestmark = [pytest.mark.extended, pytest.mark.long, needs("python")]

HOSTS = ("cp1", "w1", "w2")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("examples"), BARE, in_memory=False, **options) as cluster:
        cluster.lab.expect("quorum-lost")
        shutil.copytree(ROOT / "examples" / "hooks", cluster.project.directory / "hooks")
        hook_servers.confine(cluster.project.environment)
        # No test may send a broadcast, whatever else it sets.
        cluster.project.set(wol_broadcast=LOOPBACK)
        yield cluster


def play(cluster, playbook, meanwhile=lambda: None, options=None, **variables):
    """`options` are extra variables, and `variables` are in the inventory for this run."""
    cluster.project.set(**variables)
    try:
        with cluster.started(playbook, "-vvv", **options or {}) as process, cluster.lab.executor() as threads:
            ended = threads.submit(cluster.project.finish, process)
            wait_until(lambda: meanwhile() or ended.done(), playbook, seconds=600)
    finally:
        cluster.project.set(**dict.fromkeys(variables))
    assert "MARKER" not in ended.result().output
    return ended.result()


@needs("prometheus-alertmanager")
class TestSilence:
    @pytest.fixture
    def url(self, tmp_path):
        with hook_servers.alertmanager(tmp_path) as url:
            yield url

    def reboot(self, cluster, url, meanwhile=lambda: None, **variables):
        settings = {
            "talos_before_node_tasks": "hooks/silence.yml",
            "talos_after_node_tasks": "hooks/silence-shorten.yml",
            "talos_finish_tasks": "hooks/silence-end.yml",
            "alertmanager_url": f"{url}/",
            "alertmanager_token": "MARKER-token\n",
        }
        return play(cluster, "reboot", meanwhile, options={"talos_nodes": "w1,w2"}, **settings | variables)

    def minutes_left(self, url):
        """For each silence that there has been."""
        ends = [
            datetime.fromisoformat(each["endsAt"]) for each in urllib3.request("GET", f"{url}/api/v2/silences").json()
        ]
        return tuple(max(round((end - datetime.now(UTC)).total_seconds() / 300) * 5, 0) for end in ends)

    def test_one_short_silence_is_renewed_for_each_wave_and_spares_other_clusters(self, cluster, url):
        seen = [()]

        def watch():
            if (now := self.minutes_left(url)) != seen[-1]:
                seen.append(now)

        run = self.reboot(cluster, url, watch)
        assert run.code == 0, run.output
        assert seen == [(), (30,), (5,), (30,), (5,)]

        alerts = [("lab", "NodeDown"), ("lab", "Watchdog"), ("prod", "NodeDown")]
        labels = [{"cluster": name, "alertname": alert} for name, alert in alerts]
        urllib3.request("POST", f"{url}/api/v2/alerts", json=[{"labels": each} for each in labels])
        found = urllib3.request("GET", f"{url}/api/v2/alerts").json()
        assert (len(found), [each["labels"] for each in found if each["status"]["silencedBy"]]) == (3, labels[:1])

    def test_a_wave_shares_one_silence_and_a_failure_ends_it(self, cluster, url):
        failing = write_tasks(cluster.project, "failing", {"ansible.builtin.fail": None})
        run = self.reboot(cluster, url, talos_max_unavailable=2, talos_after_node_tasks=failing)
        assert (run.code, self.minutes_left(url)) == (2, (0,)), run.output

    def test_an_alertmanager_that_is_down_stops_no_rollout(self, cluster):
        with socket.socket() as closed:
            closed.bind((LOOPBACK, 0))
            run = self.reboot(cluster, f"http://{LOOPBACK}:{closed.getsockname()[1]}", talos_max_unavailable=2)
        assert run.says("The rollout goes on without this silence").code == 0, run.output
        assert cluster.out_of_service() == set()


def test_the_chat_hears_of_a_refusal_and_not_of_a_routine_run(cluster):
    with hook_servers.chat() as (url, texts):
        settings = {"talos_finish_tasks": "hooks/chat.yml", "chat_webhook_url": url}
        for playbook in ("backup", "upgrade"):
            assert (play(cluster, playbook, **settings).code, texts) == (0, [])

        assert play(cluster, "reboot", options={"talos_nodes": "cp1"}, **settings).code == 2
        (text,) = texts
        assert text.startswith("reboot: lab was refused.")

        wrong = settings | {"chat_webhook_url": f"{url}-revoked"}
        play(cluster, "reboot", options={"talos_nodes": "cp1"}, **wrong).says("not delivered. The HTTP status is 404")


@needs("moto_server")
def test_an_encrypted_snapshot_arrives_in_s3_with_its_checksum(cluster, tmp_path):
    with hook_servers.s3(tmp_path) as url:
        settings = {
            "talos_after_backup_tasks": "hooks/s3-upload.yml",
            "talos_backup_dir": str(tmp_path / "snapshots"),
            # It has boto3. The inventory does not apply to localhost, so this is an extra variable.
            "options": {"ansible_python_interpreter": str(hook_servers.PYTHON)},
            "s3_endpoint_url": url,
            "s3_bucket": "etcd",
            "s3_access_key": "MARKER-id",
            "s3_secret_key": "MARKER-key",
        }
        assert play(cluster, "backup", **settings).says("Set talos_backup_recipients").code == 2
        settings["talos_backup_recipients"] = str(pyrage.x25519.Identity.generate().to_public())
        assert play(cluster, "backup", **settings).says("Bucket 'etcd' not found", "The snapshot is kept").code == 2

        # moto wants the header, and does not check the signature.
        signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=test/20300101/us-east-1/s3/aws4_request, Signature=0"}
        assert urllib3.request("PUT", f"{url}/etcd", headers=signed).status == 200
        run = play(cluster, "backup", **settings)
        assert run.code == 0, run.output
        assert "Signature=" not in run.output

        _, newest = sorted(Path(settings["talos_backup_dir"]).glob("*.age"))
        stored = urllib3.request("GET", f"{url}/etcd/lab/{newest.name}", headers=signed)
        assert stored.data == newest.read_bytes()
        assert stored.headers["x-amz-meta-sha256"] == hashlib.sha256(stored.data).hexdigest()


def test_wake_on_lan_starts_a_cluster_that_was_shut_down(cluster):
    cluster.project.run("shutdown", talos_confirm="lab")
    cards = {bytes.fromhex(cluster.lab.machines()[host]["mac"].replace(":", "")): host for host in HOSTS}
    woken = []
    with socket.socket(type=socket.SOCK_DGRAM) as lan:
        lan.bind((LOOPBACK, 0))

        def listen():
            while select.select([lan], [], [], 0)[0]:
                packet = lan.recv(1024)
                assert packet.startswith(b"\xff" * 6 + packet[6:12] * 16)
                woken.append(cards[packet[6:12]])
                cluster.lab.fault("up", woken[-1])

        run = play(
            cluster, "startup", listen, talos_power_on_tasks="hooks/wake-on-lan.yml", wol_port=lan.getsockname()[1]
        )
    assert run.code == 0, run.output
    assert (sorted(woken), cluster.out_of_service(), cluster.lab.audit()) == (list(HOSTS), set(), [])


@needs("sushy-emulator")
def test_redfish_switches_on_the_machine_that_is_off_if_it_trusts_the_bmc(cluster, tmp_path):
    uuids = {host: cluster.lab.machines()[host]["uuid"] for host in HOSTS}
    for host, uuid in uuids.items():
        cluster.project.set(host, bmc_system_id=uuid)
    cluster.project.run("shutdown", talos_nodes="w2")
    bmc, switched = hook_servers.Bmc(tmp_path, uuids), set()

    def follow_the_bmc():
        for host in bmc.hosts_on() - switched:
            cluster.lab.fault("up", host)
            switched.add(host)

    with bmc.running():
        settings = {
            "talos_power_on_tasks": "hooks/redfish.yml",
            "bmc_address": bmc.address,
            "bmc_username": bmc.USERNAME,
            "bmc_password": bmc.PASSWORD,
        }
        untrusted = play(cluster, "startup", talos_wait_timeout=3, **settings)
        assert (untrusted.says("CERTIFICATE_VERIFY_FAILED").code, bmc.resets) == (2, 0)

        run = play(cluster, "startup", follow_the_bmc, bmc_ca_path=str(bmc.certificate), **settings)
        assert (run.code, switched, bmc.resets) == (0, {"w2"}, 1), run.output
    assert cluster.out_of_service() == set()
