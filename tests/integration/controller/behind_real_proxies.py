"""A cluster's life from a laptop that reaches only a proxy. `test_real_proxies.py` runs this in a namespace.

The tests of each proxy share one cluster, in order. Go sends no loopback address to a proxy, so talosctl takes another
way to the IPv4 lab than to the IPv6 lab.
"""

import signal
import subprocess
import sys
from datetime import datetime
from ipaddress import ip_network
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.proxy import ProxyAddress, ProxyFailure
from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import is_ready
from ansible_collections.bronze.talos.plugins.module_utils._clients import proxy as proxy_client
from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import listens
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import TALOS_PORT, Transport
from lab import programs
from support.lab import BIN, Lab, wait_until
from support.leaks import assert_no_secret_escaped
from support.proxies import SITE, PrefixedProject, RealProxy, has_only_loopback, laptop
from support.rolling import Rolling

NETWORKS = {"microsocks": "ipv6", "tinyproxy": "ipv4"}
HOSTS = ["cp1", "w1"]
CLOSED_PORT = 9


@pytest.fixture(scope="module", params=NETWORKS)
def site(request, tmp_path_factory):
    assert has_only_loopback()
    folder = tmp_path_factory.mktemp(request.param)
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "network": NETWORKS[request.param]}
    with (
        Lab(folder / "project", in_memory=False, **options) as lab,
        laptop() as inside,
        RealProxy(request.param, folder, SITE, 1080) as proxy,
        RealProxy("tinyproxy", folder, SITE, 3128, has_password=False) as downloads,
    ):
        project = PrefixedProject(lab.directory, inside)
        # The lab's factory and charts stand for the internet. Neither other variable may affect the way to the nodes.
        project.environment |= {"http_proxy": downloads.url(), "HTTPS_PROXY": f"http://{SITE}:{CLOSED_PORT}"}
        project.environment["no_proxy"] = project.environment["NO_PROXY"] = ",".join(map(lab.address, HOSTS))
        # The password would show among a program's arguments or in its environment.
        project.spy_on_talosctl(BIN / "talosctl", f'{{ echo "$@"; export -p; }} >>{project.temporary / "seen"}')
        project.set(talos_proxy=proxy.url(), talos_wait_timeout=120)
        yield SimpleNamespace(lab=lab, cluster=Rolling(lab), project=project, proxy=proxy, open_proxy=downloads)
        assert lab.audit() == []


def through(url):
    return Transport().through(ProxyAddress.parse(url))


def test_a_closed_port_is_told_from_a_proxy_that_refuses_hangs_or_is_gone(site, monkeypatch):
    node, transport = site.lab.address("w1"), through(site.proxy.url())
    assert [listens(transport, node, port) for port in (TALOS_PORT, CLOSED_PORT)] == [True, False]

    with pytest.raises(ProxyFailure, match="does not accept this client"):
        listens(through(site.proxy.url("wrong")), node, TALOS_PORT)
    monkeypatch.setattr(proxy_client, "TIMEOUT", 1)
    site.proxy.process.send_signal(signal.SIGSTOP)
    with pytest.raises(ProxyFailure, match=r"not answer|timed out"):
        listens(transport, node, TALOS_PORT, timeout=0.1)
    site.proxy.stop()
    with pytest.raises(ProxyFailure, match="cannot be reached"):
        listens(transport, node, TALOS_PORT)
    site.proxy.start()


def test_the_direct_route_is_closed(site):
    site.project.fail("plan", talos_proxy="", talos_patches=[]).says("nothing answers at")


def test_discover_finds_the_machines_and_site_builds_the_cluster(site):
    lab, project = site.lab, site.project
    ranges = [str(ip_network(lab.address(host)).supernet(4)) for host in HOSTS]
    found = project.run("discover", "-vvv", talos_addresses=ranges, talos_proxy=site.proxy.url())
    found.says(*(lab.machines()[host]["mac"] for host in HOSTS))
    draft = (project.directory / "discovered.yml").read_text()
    assert "MARKER" not in draft + found.output
    project.set(talos_patches=yaml.safe_load(draft)["all"]["vars"].get("talos_patches", []))

    run = project.run("site", "--diff", "-vvvv")

    assert [node["metadata"]["name"] for node in lab.get("nodes") if is_ready(node)] == HOSTS
    assert lab.get("application", "cilium", "argocd")["status"]["sync"]["status"] == "Synced"
    assert "apply-config" in (project.temporary / "seen").read_text()
    assert_no_secret_escaped(project, run)
    assert not [
        path for path in (project.cluster_dir / "out").iterdir() if path.is_file() and b"MARKER" in path.read_bytes()
    ]


def test_a_worker_whose_name_only_the_proxy_resolves_is_upgraded(site):
    site.proxy.hosts.write_text("".join(f"{site.lab.address(host)} {host}.site.test\n" for host in HOSTS))
    for host in HOSTS:
        site.project.set(host, ansible_host=f"{host}.site.test")
    site.project.set("w1", talos_version="v1.12.7")
    site.cluster.new_writes()

    site.project.run("upgrade")

    assert site.cluster.restarted() == ["w1"]
    assert "v1.12.7" in site.lab.get("node", "w1")["status"]["nodeInfo"]["osImage"]


def test_a_startup_outlasts_a_restart_of_the_proxy_and_finds_machines_that_were_off_by_name(site):
    def read_until(run, words):
        seen = []
        while not seen or words not in seen[-1]:
            seen.append(run.stdout.readline())
            assert seen[-1], "".join(seen)

    site.lab.expect("quorum-lost", "reboot-without-a-drain")
    site.project.run("shutdown", talos_confirm="lab")
    with site.project.start("startup") as run:
        read_until(run, "waiting for the Kubernetes API")
        site.proxy.stop()
        read_until(run, "talos_proxy:")
        site.proxy.start()
        for host in HOSTS:
            site.lab.fault("up", host)
        done = site.project.finish(run)
    assert done.code == 0, done.output
    assert site.cluster.out_of_service() == set()


def test_the_lease_is_renewed_between_tasks(site, tmp_path):
    def renewed():
        lease = site.lab.get("lease", "bronze-talos", "kube-system")
        return lease and datetime.fromisoformat(lease["spec"]["renewTime"])

    waiting, done = tmp_path / "waiting", tmp_path / "done"
    own = {"ansible.builtin.shell": f"touch {waiting}; until [ -e {done} ]; do sleep 0.2; done"}
    play = site.project.play([{"bronze.talos.talos_lock": {}}, own], hosts="cp1", connection="local")
    with site.project.start(play, talos_lock_timeout=3, ansible_python_interpreter=sys.executable) as run:
        try:
            wait_until(lambda: waiting.exists() or run.poll() is not None, "the user's task")
            before = renewed()
            wait_until(lambda: renewed() > before, "a renewal of the Lease", seconds=30)
        finally:
            done.touch()
        assert site.project.finish(run).code == 0


def test_adopt_reads_the_cluster(site, tmp_path):
    project = PrefixedProject(tmp_path, site.project.prefix)
    project.inventory = "localhost,"
    talosconfig = site.project.cluster_dir / "out" / "talosconfig"
    request = {"talos_adopt_talosconfig": str(talosconfig), "talos_adopt_endpoint": "cp1.site.test"}
    project.environment["http_proxy"] = site.open_proxy.url()
    project.run("adopt", talos_proxy=site.proxy.url(), talos_talosctl=str(BIN / "talosctl"), **request)
    written = (tmp_path / "inventory.yml").read_text()
    assert all(site.lab.address(host) in written for host in HOSTS)
    assert "MARKER" not in written


def test_the_client_configs_work_on_the_laptop_through_a_proxy_without_a_password(site):
    project = site.project
    for host in HOSTS:
        project.set(host, ansible_host=site.lab.address(host))
    project.run(
        project.play([{"bronze.talos.talos_credentials": {"admin_files": True}}], "cp1"),
        talos_proxy=site.open_proxy.url(),
    )
    options = ["--kubeconfig", project.cluster_dir / "out" / "kubeconfig", "--cache-dir", project.directory / "cache"]
    assert "w1" in subprocess.check_output([*project.prefix, BIN / "kubectl", *options, "get", "nodes"], text=True)
    talosctl = [
        "--talosconfig",
        project.cluster_dir / "out" / "talosconfig",
        "--nodes",
        site.lab.address("w1"),
        "version",
    ]
    # Before 1.14, talosctl ignores `proxy-url`, and Go takes no proxy from the environment to loopback.
    if ":" in site.lab.address("cp1"):
        older = ["env", f"HTTPS_PROXY={site.open_proxy.url()}", "no_proxy=", BIN / "talosctl"]
        assert "v1.12.7" in subprocess.check_output([*project.prefix, *older, *talosctl], text=True)
    if newer := programs.own_talosctl(14):
        assert "v1.12.7" in subprocess.check_output([*project.prefix, newer, *talosctl], text=True)


@pytest.mark.parametrize("playbook", ["shutdown", "startup", "remove"])
def test_a_dead_proxy_is_not_taken_for_machines_that_are_off(site, playbook):
    writes = site.lab.command("writes")
    request = {"talos_nodes": "w1", "talos_confirm": "w1"} if playbook == "remove" else {"talos_confirm": "lab"}
    run = site.project.fail(playbook, talos_proxy=f"socks5://{SITE}:{CLOSED_PORT}", **request)
    run.says(f"talos_proxy: socks5://{SITE}:{CLOSED_PORT} cannot be reached (Connection refused)")
    assert "nothing answers" not in run.text
    assert site.lab.command("writes") == writes
