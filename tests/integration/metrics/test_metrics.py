"""What status, plan and backup write to talos_metrics_file, and what Prometheus's programs make of it."""

import socket
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from support.lab import wait_until
from support.memory.forks import Checkpoint
from support.metrics import outcomes_in, program, read_metrics
from support.rolling import BARE, running_cluster
from support.second_cluster import add_second_cluster

DAY = 24 * 3600
CA = "certificate_expiry_timestamp_seconds Talos CA"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A healthy cluster, after one status and one plan."""
    folder = tmp_path_factory.mktemp("metrics")
    variables = {**BARE, "talos_metrics_file": str(folder / "textfile" / "talos.prom")}
    with running_cluster(folder, variables, controlplanes=1, workers=1, no_storage=True, in_memory=True) as cluster:
        cluster.file = folder / "textfile" / "talos.prom"
        cluster.module("talos_info")
        cluster.module("talos_plan")
        yield cluster, Checkpoint(cluster.lab)


@pytest.fixture
def case(measured):
    cluster, checkpoint = measured
    return lambda body: checkpoint.run(body, cluster)


def test_each_job_adds_what_it_knows(measured):
    cluster, _ = measured
    metrics, status = read_metrics(cluster.file), cluster.module("talos_info", check_mode=True)["clusters"]["lab"]
    assert [metrics[name] for name in ("healthy", "drift", "paused", "last_backup_timestamp_seconds")] == [1, 0, 0, 0]
    assert metrics["etcd_size_bytes cp1"] == status["etcd"][0]["size"]
    assert metrics["etcd_quota_bytes cp1"] == 2 * 1024**3
    assert metrics[CA] - metrics[CA.replace("expiry", "renewal")] == 30 * DAY
    assert 364 < (metrics["certificate_expiry_timestamp_seconds kubelet client"] - clock.now().timestamp()) / DAY < 366
    assert outcomes_in(cluster.file).items() >= {"status": "succeeded", "plan": "succeeded"}.items()


def test_a_cluster_that_is_off_is_not_healthy_and_keeps_its_certificates(case):
    def body(cluster):
        before = read_metrics(cluster.file)
        cluster.lab.fault("down", "cp1")
        cluster.module("talos_info")
        after = read_metrics(cluster.file)
        assert after["healthy"] == 0
        assert [key for key in after if key.startswith("findings") and key.endswith("problem")]
        assert not [key for key in after if key.startswith("etcd")]
        assert {key: after[key] for key in before if "certificate" in key}.items() <= before.items()

    case(body)


@pytest.mark.parametrize(("module", "name", "bad"), [("talos_info", "healthy", 0), ("talos_plan", "drift", 1)])
def test_a_job_that_fails_leaves_no_good_news(case, module, name, bad):
    def body(cluster):
        before = read_metrics(cluster.file)
        cluster.lab.sleep(60)
        with pytest.raises(TalosError):
            cluster.module(module, talos_version="nonsense")
        after = read_metrics(cluster.file)
        assert after[name] == bad
        assert list(outcomes_in(cluster.file).values()).count("failed") == 1
        assert {key: after[key] for key in before if "last_success" in key}.items() <= before.items()

    case(body)


def test_an_inventory_that_gives_no_hosts_leaves_no_good_news(case):
    def body(cluster):
        cluster.project.add_host("talos_workers", "w9")
        cluster.project.fail("status").says("its hosts have no Talos role")
        assert read_metrics(cluster.file)["healthy"] == 0

    case(body)


def test_a_part_of_the_cluster_can_only_give_bad_news(case):
    def body(cluster):
        cluster.project.write("host_patches/w1/new.yaml", "machine: {sysctls: {vm.swappiness: '1'}}")
        cluster.module("talos_plan", limit=["w1"])
        cluster.lab.fault("down", "w1")
        cluster.module("talos_info")
        before = read_metrics(cluster.file)
        assert (before["healthy"], before["drift"]) == (0, 1)
        cluster.lab.sleep(5)
        assert cluster.module("talos_info", limit=["cp1"])["clusters"]["lab"]["healthy"]
        assert not cluster.module("talos_plan", limit=["cp1"])["differs"]
        assert read_metrics(cluster.file) == before

    case(body)


@pytest.mark.extended
def test_clusters_share_a_file(case):
    def body(cluster):
        before = read_metrics(cluster.file)
        add_second_cluster(cluster.project, cluster.lab)
        cluster.project.run("status", talos_clusters="edge")
        assert read_metrics(cluster.file, "edge")["healthy"] == 0
        cluster.project.fail("status", talos_clusters="egde")
        assert read_metrics(cluster.file) == before

    case(body)


def test_promtool_accepts_the_file(measured):
    text = measured[0].file.read_text()
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.extended
def test_node_exporter_serves_the_file(measured, tmp_path):
    file = measured[0].file
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={file.parent}"]

    def scrape():
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://{address}/metrics") as response:
            return response.read().decode()

    with subprocess.Popen(
        [program("prometheus-node-exporter"), f"--web.listen-address={address}", *options]
    ) as exporter:
        try:
            served = wait_until(lambda: clock.SYSTEM_CLOCK.sleep(0.1) or scrape(), "node_exporter")
        finally:
            exporter.terminate()
    assert "\nnode_textfile_scrape_error 0\n" in served
    (copy := tmp_path / "served").write_text(
        "\n".join(line for line in served.split("\n") if "bronze_talos_" in line and "node_" not in line)
    )
    assert read_metrics(copy) == read_metrics(file)
