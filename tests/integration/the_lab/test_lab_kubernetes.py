"""The lab's Kubernetes half on its own: plain hosts, a config from talosctl, and real servers or those in memory."""

import asyncio
import base64
import copy
import functools
import json
import random
import subprocess
import sys
import threading
import time
import uuid
from dataclasses import dataclass, field, replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from lab.kube.charts import build_repository
from lab.kube.cluster import KubernetesCluster
from lab.kube.objects import dig, is_ready, name_of, new
from lab.kube.trust import Secrets
from lab.memory.loop import VirtualLoop

PROGRAMS = Path(sys.executable).parent
GIB = 2**30
LONGHORN = "longhorn-system"
VALUES = {
    "kubeProxyReplacement": True,
    "k8sServiceHost": "localhost",
    "k8sServicePort": 7445,
    "rollOutCiliumPods": True,
    "hubble": {"tls": {"auto": {"method": "cronJob"}}},
}


@dataclass
class Machine:
    name: str
    hostname: str
    address: str
    role: str
    documents: list
    up: bool = True
    boot_id: str = "first"
    kubelet_started: float = 0
    kubelet_issuer: str = "first"
    talos_version: str = "v1.12.6"
    extensions: tuple = ("siderolabs/iscsi-tools", "siderolabs/util-linux-tools")
    volumes: dict = field(default_factory=lambda: {"/var/mnt/longhorn": 500 * GIB})
    system_disk_size: int = 100 * GIB
    filesystems = property(lambda self: {mount: mount for mount in self.volumes})
    addresses = property(lambda self: [self.address])
    faults: tuple = ()
    etcd: None = None


def run(program, *arguments, stdin=None):
    result = subprocess.run([PROGRAMS / program, *map(str, arguments)], input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


class Bench:
    """One control plane and four workers, with the cluster's event loop in a thread."""

    def __init__(self, directory, cilium_chart=None):
        self.directory = directory
        self.harms, self.writes = [], []
        network = f"127.{random.randrange(240, 255)}.{random.randrange(256)}"
        self.pins = build_repository(directory / "charts", cilium_chart)
        files = functools.partial(SimpleHTTPRequestHandler, directory=directory / "charts")
        self.repository = ThreadingHTTPServer((f"{network}.2", 0), files)
        self.repository_url = "http://{}:{}".format(*self.repository.server_address)
        self.hosts = self._machines(network)
        self.loop = asyncio.new_event_loop()
        for work in (self.loop.run_forever, self.repository.serve_forever):
            threading.Thread(target=work, daemon=True).start()
        self.cluster = KubernetesCluster(
            directory, f"{network}.2", self.hosts.values(), lambda *harm: self.harms.append(harm), self.writes.append
        )

    def _machines(self, network):
        chart = self.directory / "charts" / f"cilium-{self.pins['talos_cilium_version']}.tgz"
        cilium = run(
            "helm", "template", "cilium", chart, "-nkube-system", "--no-hooks", "-f-", stdin=json.dumps(VALUES)
        )
        endpoint = f"https://{network}.2:6443"
        run("talosctl", "gen", "config", "lab", endpoint, "--kubernetes-version=1.34.3", "-o", self.directory)
        configs = {
            role: list(yaml.safe_load_all((self.directory / f"{role}.yaml").read_text()))
            for role in ("controlplane", "worker")
        }
        cluster = configs["controlplane"][0]["cluster"]
        cluster["network"]["cni"] = {"name": "none"}
        cluster["proxy"]["disabled"] = True
        cluster["inlineManifests"] = [{"name": "cni", "contents": cilium}]
        roles = {"cp1": "controlplane"} | dict.fromkeys(("w1", "w2", "w3", "w4"), "worker")
        return {
            name: Machine(name, name, f"{network}.{number}", role, copy.deepcopy(configs[role]))
            for number, (name, role) in enumerate(roles.items(), 11)
        }

    def __enter__(self):
        self.call(self.cluster.start(self.hosts["cp1"].documents))
        return self

    def __exit__(self, *_):
        self.call(self.cluster.stop())
        self.repository.shutdown()
        self.repository.server_close()
        self.loop.call_soon_threadsafe(self.loop.stop)

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def command(self, name, *arguments):
        return self.call(self.cluster.command(name, arguments))

    def change(self, name, **attributes):
        vars(self.hosts[name]).update(attributes)
        self.loop.call_soon_threadsafe(self.cluster.host_changed, self.hosts[name])

    def boot(self, name, **attributes):
        self.change(name, up=True, boot_id=str(uuid.uuid4()), **attributes)

    def kubectl(self, *arguments, stdin=None):
        options = "--kubeconfig", self.directory / "kubeconfig", "--cache-dir", self.directory / "cache"
        return run("kubectl", *options, *arguments, stdin=stdin)

    def patch(self, kind, name, changes, namespace="kube-system"):
        self.kubectl("patch", kind, name, "-n", namespace, "--type=merge", "-p", json.dumps(changes))

    def get(self, kind, name, namespace="kube-system"):
        return json.loads(self.kubectl("get", kind, name, "-n", namespace, "--ignore-not-found", "-ojson") or "null")

    def list(self, kind, *options):
        return json.loads(self.kubectl("get", kind, "-A", "-ojson", *options))["items"]

    def apply(self, obj):
        self.kubectl("apply", "--server-side", "-f-", stdin=json.dumps(obj))

    def helm_install(self, chart, name):
        options = "--kubeconfig", self.directory / "kubeconfig", "--namespace", name, "--create-namespace"
        run("helm", "upgrade", "--install", name, chart, *options)

    def sleep(self, seconds):
        time.sleep(seconds)

    def eventually(self, probe):
        for _ in range(600):
            if answer := probe():
                return answer
            self.sleep(0.3)
        pytest.fail("the lab never reached the expected state")

    def verdicts(self):
        status = self.get("application", "cilium", "argocd").get("status")
        return dig(status, "sync", "status"), dig(status, "health", "status"), dig(status, "operationState", "phase")

    def robustness(self, volume):
        return self.get("volumes.longhorn.io", volume, LONGHORN)["status"]["robustness"]

    def agents(self):
        return {pod["metadata"]["uid"] for pod in self.list("pods", "-lk8s-app=cilium") if is_ready(pod)}

    def is_healthy(self):
        pods = self.list("pods")
        settled = all(is_ready(pod) or pod["status"]["phase"] == "Succeeded" for pod in pods)
        return settled and len(self.agents()) == sum(map(is_ready, self.list("nodes"))) == len(self.hosts)


class MemoryBench(Bench):
    def __init__(self, directory, cilium_chart=None):
        self.directory = directory
        self.harms, self.writes = [], []
        self.pins = build_repository(directory / "charts", cilium_chart)
        self.repository_url = "http://127.10.0.1/charts"
        self.hosts = self._machines("127.10.0")
        self.loop = VirtualLoop()
        reports = lambda *harm: self.harms.append(harm), self.writes.append
        self.cluster = KubernetesCluster(directory, "127.10.0.2", self.hosts.values(), *reports, in_memory=True)
        self.cluster.locate = lambda url: directory / "charts" / url.rpartition("/")[2]

    def __exit__(self, *_):
        self.call(self.cluster.stop())
        self.loop.close()

    def call(self, coroutine):
        return self.loop.run_until_complete(coroutine)

    def kubectl(self, *arguments, stdin=None):
        code, output, errors = self.call(self.cluster.kubectl(arguments, stdin))
        if code:
            raise RuntimeError(errors)
        return output

    def helm_install(self, chart, name):
        self.call(self.cluster.helm_install(chart, name, name, []))

    def sleep(self, seconds):
        self.loop.advance(seconds)


@pytest.fixture(
    scope="module", params=[MemoryBench, pytest.param(Bench, marks=pytest.mark.extended)], ids=["memory", "real"]
)
def new_bench(request):
    return request.param


@pytest.fixture(scope="module")
def running(tmp_path_factory, new_bench):
    with new_bench(tmp_path_factory.mktemp("kubernetes")) as bench:
        yield bench


@pytest.fixture
def bench(running):
    running.eventually(running.is_healthy)
    running.harms.clear()
    running.writes.clear()
    return running


@pytest.fixture
def storage(bench):
    disks = json.dumps([{"path": "/var/mnt/longhorn", "allowScheduling": True}])
    bench.kubectl("annotate", "nodes", "--all", f"node.longhorn.io/default-disks-config={disks}")
    bench.kubectl("label", "nodes", "--all", "node.longhorn.io/create-default-disk=config")
    bench.command("longhorn-install")
    return bench


def test_repository_is_the_same_on_every_build(tmp_path):
    assert build_repository(tmp_path / "one") == build_repository(tmp_path / "two")
    index = yaml.safe_load((tmp_path / "one" / "index.yaml").read_text())
    assert all((tmp_path / "one" / entry["urls"][0]).is_file() for entry in index["entries"]["cilium"])


@pytest.mark.parametrize("version", ["1.18.0", "1.20.0"])
def test_real_cilium_chart_comes_up_and_is_adopted(tmp_path, new_bench, version):
    chart = Path.home() / ".cache" / "bronze-talos" / "charts" / f"cilium-{version}.tgz"
    if not chart.is_file():
        pytest.skip("the chart cache lacks the real chart; run `make charts`")
    with new_bench(tmp_path, chart) as real:
        real.eventually(real.is_healthy)
        agents = real.agents()
        hand_over(real)
        assert real.agents() == agents
        assert not real.harms


def test_node_and_static_pods_follow_the_config(bench):
    config = bench.hosts["cp1"].documents[0]
    config["machine"]["nodeLabels"]["rack"] = "a"
    config["cluster"]["scheduler"]["image"] = "registry.k8s.io/kube-scheduler:v1.34.4"
    bench.change("cp1")
    bench.eventually(lambda: "v1.34.4" in json.dumps(bench.get("pod", "kube-scheduler-cp1")))
    node = bench.get("node", "cp1")
    assert node["metadata"]["labels"]["rack"] == "a"
    assert node["spec"]["taints"] == [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
    assert not bench.writes


def test_only_outside_writes_that_took_effect_are_reported(bench):
    bench.kubectl("create", "configmap", "rehearsed", "--dry-run=server")
    bench.kubectl("create", "configmap", "written")
    assert bench.eventually(lambda: bench.writes) == ["create configmaps written"]


def test_power_off_is_harmful_until_the_node_is_drained(bench):
    name = bench.list("pods", "-lk8s-app=kube-dns")[0]["spec"]["nodeName"]
    bench.call(bench.cluster.before_power_off(bench.hosts[name]))
    bench.call(bench.cluster.drain(bench.hosts[name]))
    bench.call(bench.cluster.before_power_off(bench.hosts[name]))
    bench.change(name, up=False)
    bench.eventually(lambda: not is_ready(bench.get("node", name)))
    bench.boot(name)
    bench.eventually(lambda: is_ready(node := bench.get("node", name)) and not node["spec"].get("unschedulable"))
    assert [harm[:2] for harm in bench.harms] == [("reboot without a drain", name)]


def test_kubelet_asks_for_a_serving_certificate_as_its_node(bench):
    bench.hosts["w1"].documents[0]["machine"]["kubelet"]["extraArgs"] = {"rotate-server-certificates": "true"}
    bench.change("w1")
    request = bench.eventually(lambda: bench.list("csr"))[0]
    assert request["spec"]["username"] == "system:node:w1"
    bench.kubectl("certificate", "approve", name_of(request))
    bench.eventually(lambda: dig(bench.get("csr", name_of(request)), "status", "certificate"))


def test_agent_reads_its_settings_only_at_start(bench):
    bench.patch("configmap", "cilium-config", {"data": {"kube-proxy-replacement": "false"}})
    assert bench.is_healthy()
    assert not bench.harms
    bench.boot("w2")
    assert bench.eventually(lambda: bench.harms)[0][:2] == ("no service proxy", "w2")
    bench.patch("configmap", "cilium-config", {"data": {"kube-proxy-replacement": "true"}})
    bench.boot("w2")


def test_newer_talos_does_not_recreate_what_its_inventory_lists(bench):
    bench.kubectl("delete", "service", "kube-dns", "-nkube-system")
    bench.boot("cp1")
    bench.eventually(lambda: bench.get("service", "kube-dns"))
    bench.boot("cp1", talos_version="v1.13.0")
    inventory = functools.partial(bench.get, "configmap", "talos-bootstrap-manifests-inventory")
    bench.eventually(lambda: "kube-system_cilium_apps_DaemonSet" in dig(inventory(), "data", default={}))
    bench.kubectl("delete", "service", "kube-dns", "-nkube-system")
    later = {"name": "later", "contents": "{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}"}
    bench.hosts["cp1"].documents[0]["cluster"]["inlineManifests"].append(later)
    bench.change("cp1")
    bench.eventually(lambda: bench.get("configmap", "later", "default"))
    assert not bench.get("service", "kube-dns")


def application(bench, **values):
    source = {
        "repoURL": bench.repository_url,
        "chart": "cilium",
        "targetRevision": bench.pins["talos_cilium_version"],
        "helm": {"valuesObject": VALUES | values},
    }
    spec = {
        "project": "default",
        "source": source,
        "destination": {"server": "https://kubernetes.default.svc", "namespace": "kube-system"},
        "syncPolicy": {"automated": {"selfHeal": True}, "syncOptions": ["ServerSideApply=true"]},
    }
    return new("argoproj.io/v1alpha1", "Application", "cilium", "argocd", spec=spec)


def hand_over(bench):
    chart = bench.directory / "charts" / f"argo-cd-{bench.pins['talos_argocd_version']}.tgz"
    if not bench.get("namespace", "argocd"):
        bench.helm_install(chart, "argocd")
    bench.apply(application(bench))
    bench.eventually(lambda: bench.verdicts() == ("Synced", "Healthy", "Succeeded"))


def test_argocd_adopts_cilium_without_replacing_a_pod(bench):
    agents = bench.agents()
    hand_over(bench)
    assert bench.agents() == agents
    assert "tracking-id" in json.dumps(bench.get("daemonset", "cilium")["metadata"]["annotations"])


def test_argocd_status_is_stale_at_first_and_an_old_job_awaits_pruning(bench):
    hand_over(bench)
    bench.command("argocd-pause")
    bench.apply(application(bench, debug={"enabled": True}))
    assert bench.verdicts() == ("Synced", "Healthy", "Succeeded")
    bench.command("argocd-resume")
    bench.eventually(lambda: bench.get("configmap", "cilium-config")["data"]["debug"] == "true")
    bench.eventually(lambda: bench.verdicts() == ("OutOfSync", "Healthy", "Succeeded"))
    resources = bench.get("application", "cilium", "argocd")["status"]["resources"]
    assert [each["kind"] for each in resources if each.get("requiresPruning")] == ["Job"]
    bench.patch("application", "cilium", {"operation": {"sync": {"prune": True}}}, "argocd")
    bench.eventually(lambda: bench.verdicts() == ("Synced", "Healthy", "Succeeded"))
    assert not bench.harms


def test_longhorn_rebuilds_after_a_reboot_and_evicts_to_a_free_node(storage):
    storage.command("longhorn-volume", "data", "w1", "w2", "w3")
    storage.command("longhorn-volume", "cold", "w1", "detached")
    storage.boot("w2", faults=("slow-rebuild",))
    storage.eventually(lambda: storage.robustness("data") == "degraded")
    storage.change("w2", faults=())
    storage.eventually(lambda: storage.robustness("data") == "healthy")
    with pytest.raises(RuntimeError, match="need to disable scheduling"):
        storage.patch("nodes.longhorn.io", "w1", {"spec": {"evictionRequested": True}}, LONGHORN)
    storage.patch("nodes.longhorn.io", "w1", {"spec": {"evictionRequested": True, "allowScheduling": False}}, LONGHORN)
    storage.eventually(lambda: all(each["spec"]["nodeID"] != "w1" for each in storage.list("replicas.longhorn.io")))
    storage.patch("nodes.longhorn.io", "w1", {"spec": {"evictionRequested": False, "allowScheduling": True}}, LONGHORN)
    storage.eventually(lambda: storage.get("volumes.longhorn.io", "cold", LONGHORN)["status"]["state"] == "detached")
    assert storage.robustness("data") == "healthy"
    assert not storage.harms


def test_new_manager_pods_interrupt_no_replica(storage):
    storage.kubectl("delete", "pods", "-n", LONGHORN, "-lapp=longhorn-manager")
    storage.eventually(storage.is_healthy)
    assert (storage.robustness("data"), storage.harms) == ("healthy", [])


def test_drain_moves_a_volume_with_its_pod(storage):
    storage.command("longhorn-volume", "moving", "w1", "w2")
    storage.call(storage.cluster.drain(storage.hosts["w1"]))
    storage.call(storage.cluster.before_power_off(storage.hosts["w1"]))
    storage.eventually(lambda: storage.robustness("moving") == "degraded")
    assert "w1" not in [each["spec"]["nodeName"] for each in storage.list("volumeattachments.storage.k8s.io")]
    storage.boot("w1")
    storage.eventually(lambda: storage.robustness("moving") == "healthy")
    assert not storage.harms


def test_last_replica_holds_a_drain_back_and_a_reboot_faults_it(storage):
    storage.command("longhorn-volume", "alone", "w3")
    with pytest.raises(RuntimeError, match="disruption budget"):
        storage.kubectl("drain", "w3", "--ignore-daemonsets", "--timeout=3s")
    storage.kubectl("uncordon", "w3")
    storage.eventually(lambda: storage.robustness("alone") == "healthy")
    storage.boot("w3")
    storage.eventually(lambda: ("volume faulted", "w3", "volume alone lost its last healthy replica") in storage.harms)
    storage.eventually(lambda: storage.robustness("alone") == "healthy")


def test_longhorn_api_can_be_made_unreadable(storage):
    path = "/apis/longhorn.io/v1beta2/volumes"
    storage.command("longhorn-api", "down")
    with pytest.raises(RuntimeError, match="ServiceUnavailable"):
        storage.kubectl("get", "--raw", path)
    storage.command("longhorn-api", "up")
    assert "VolumeList" in storage.kubectl("get", "--raw", path)


def test_restore_returns_to_the_snapshot(bench):
    bench.kubectl("create", "configmap", "before")
    snapshot = bench.call(bench.cluster.snapshot())
    bench.kubectl("create", "configmap", "after")
    bench.call(bench.cluster.start(bench.hosts["cp1"].documents, snapshot))
    bench.eventually(bench.is_healthy)
    assert bench.get("configmap", "before", "default")
    assert not bench.get("configmap", "after", "default")
    assert not bench.harms


def test_a_secret_that_is_written_again_unchanged_moves_to_the_new_encryption_key(tmp_path, new_bench):
    with new_bench(tmp_path) as bench:
        secrets = Secrets.of(bench.hosts["cp1"].documents)
        (old,) = json.loads(secrets.encryption)[0]["providers"][0]["secretbox"]["keys"]
        fresh = {"name": "fresh", "secret": base64.b64encode(bytes(32)).decode()}

        def restart_with(*keys):
            encryption = json.dumps([{"resources": ["secrets"], "providers": [{"secretbox": {"keys": keys}}]}])
            bench.call(bench.cluster.restart(replace(secrets, encryption=encryption), secrets.etcd))

        def write_again(secret):
            bench.patch("secret", name_of(secret), {"type": secret["type"]}, secret["metadata"]["namespace"])

        bench.eventually(bench.is_healthy)
        restart_with(fresh, old)
        before = bench.list("secrets")
        for secret in before:
            write_again(secret)
        assert all(one != other for one, other in zip(before, bench.list("secrets"), strict=True))
        assert b"k8s:enc:secretbox:v1:fresh:" in bench.call(bench.cluster.snapshot())
        restart_with(fresh)
        assert len(bench.list("secrets")) == len(before)
        assert bench.call(bench.cluster.accepts_token(secrets.bootstrap_token))


def test_deleting_an_application_with_the_finalizer_deletes_the_cni(tmp_path, new_bench):
    with new_bench(tmp_path) as doomed:
        doomed.eventually(doomed.is_healthy)
        hand_over(doomed)
        finalizer = {"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}}
        doomed.patch("application", "cilium", finalizer, "argocd")
        doomed.kubectl("delete", "application", "cilium", "-nargocd", "--wait=false")
        doomed.eventually(lambda: not any(map(is_ready, doomed.list("nodes"))))
        assert {harm[0] for harm in doomed.harms} == {"CNI deleted", "no service proxy"}
