"""Each secret once with a pass left out, which really breaks the lab's cluster. The old config then fixes it."""

from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import kubernetes_error, talos_error

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import kubernetes_admits
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.reading import own_statuses
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.observe import read_config
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.edits import Level, edited
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import PLACES, Bundles
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe
from support.in_process import open_context
from support.lab import IN_MEMORY, wait_until
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.also_real
HOUR = timedelta(hours=1)


class Operator:
    """Applies passes as it is told, with none of a rotation's care."""

    def __init__(self, cluster):
        self.cluster, self.lab = cluster, cluster.lab
        self.session = session = open_context(cluster.lab.directory).session
        fresh = Bundle.parse(session.talosctl.generate_secrets(session.settings.config_contract), "fresh")
        self.bundles = Bundles.replacing(session.bundle, fresh, PLACES)
        self.configs = {host: read_config(session.talos, self.lab.address(host)) for host in ("cp1", "w1")}
        self.talosconfig = self.lab.cluster_dir / "out" / "talosconfig"

    def apply(self, host, mode="no-reboot", **levels):
        config = edited(self.configs[host], self.bundles, levels)
        with self.session.without_lease():
            self.session.talos.apply_config(Probe(Access.MEMBER, self.lab.address(host)), config.text, mode)

    @contextmanager
    def applying(self, host, **levels):
        self.apply(host, **levels)
        yield
        self.apply(host)

    @contextmanager
    def api_server_logs(self, words):
        """The real API server logs this after the block. The one in memory has no log, and gets a minute instead."""
        if IN_MEMORY:
            yield
            self.lab.sleep(60)
            return
        log = self.lab.directory / "lab" / "kubernetes" / "kubernetes" / "kube-apiserver.log"
        seen = len(log.read_text())
        yield
        wait_until(lambda: words in log.read_text()[seen:], f"{words!r} in the log")

    def readiness(self, host):
        """Empty while the API is away."""
        path = 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'
        return self.lab.kubectl("get", "node", host, "--output", path, check=False)

    def await_api(self):
        wait_until(lambda: not self.session.api_server_blocker(self.session.cluster.node("cp1")), "the API server")

    def await_refusal(self, *options):
        wait_until(lambda: "must be logged in" in kubernetes_error(self.cluster, *options), "a refusal")


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with running_cluster(
        tmp_path_factory.mktemp("orders"), BARE, controlplanes=1, workers=1, no_storage=True
    ) as cluster:
        made = Operator(cluster)
        made.token = rotating.add_secrets(cluster)
        yield made


def test_a_talos_ca_that_signs_before_it_is_accepted_parts_the_nodes(operator):
    talos, (old, new) = operator.session.talos, (operator.bundles.old.talos_ca, operator.bundles.new.talos_ca)
    talos.use(replace(old.issue("admin", "os:admin", HOUR), ca=old.pem + new.pem))
    with operator.applying("cp1", talos_ca=Level.ISSUE):
        assert "unknown authority" in talos_error(operator.cluster, operator.talosconfig, "cp1")
        with pytest.raises(Unreachable, match="unknown certificate authority"):
            talos.call(operator.lab.address("w1"), "get", "version", via=operator.lab.address("cp1"))
    assert talos.call(operator.lab.address("w1"), "get", "version", via=operator.lab.address("cp1")).stdout


def test_a_secretbox_key_that_replaces_the_old_one_at_once_makes_secrets_unreadable(operator):
    with operator.api_server_logs("output array was not large enough"):
        operator.apply("cp1", secretbox=Level.DROP)
    assert not operator.lab.kubectl("get", "secret", "treasure", "--request-timeout=3s", check=False)
    operator.apply("cp1")
    operator.await_api()
    assert rotating.secret_value(operator.cluster, "treasure", "password") == "walnut"


def test_keys_that_are_dropped_before_their_holders_renew_shut_those_out(operator):
    proxy = operator.bundles.old.authority("k8saggregator").issue("front-proxy-client", "any", HOUR)
    server = operator.session.api_servers.url(operator.session.cluster.node("cp1"))

    def proxy_gets_in():
        with suppress(Unreachable):
            return kubernetes_admits(
                operator.lab.transport,
                server,
                replace(proxy, ca=operator.session.trusted("k8s")),
                {"X-Remote-User": "x"},
            )

    assert proxy_gets_in()
    assert not kubernetes_error(operator.cluster, "--token", operator.token)
    with operator.applying("cp1", service_account=Level.DROP, aggregator_ca=Level.DROP):
        operator.await_refusal("--token", operator.token)
        wait_until(lambda: proxy_gets_in() is False, "the front proxy's refusal")
        assert "tokens invalidated" in {harm["kind"] for harm in operator.lab.audit()}
    operator.await_api()


def test_a_kubernetes_ca_that_signs_before_it_is_accepted_loses_the_kubelets(operator):
    with operator.applying("cp1", kubernetes_ca=Level.ISSUE):
        wait_until(lambda: operator.readiness("w1") == "Unknown", "w1 to be lost")
        cp1 = operator.session.cluster.node("cp1")
        wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in operator.session.api_server_blocker(cp1), "a new certificate")

        # With a bootstrap token that the control planes do not have yet, the kubelet cannot join anew either.
        with operator.api_server_logs("invalid bearer token"):
            operator.apply("w1", kubernetes_ca=Level.DROP, bootstrap_token=Level.DROP)
        assert operator.readiness("w1") == "Unknown"
        operator.apply("w1", kubernetes_ca=Level.DROP)
        wait_until(lambda: operator.readiness("w1") == "True", "w1 to join")
    operator.apply("w1")
    operator.await_api()


def test_an_etcd_ca_that_is_applied_without_a_reboot_stops_etcd(operator):
    operator.lab.expect("quorum-lost")
    with operator.applying("cp1", etcd_ca=Level.ISSUE):
        assert operator.session.api_server_blocker(operator.session.cluster.node("cp1"))
        assert not own_statuses(operator.session.talos, [operator.session.cluster.node("cp1")])
    operator.await_api()


def test_a_worker_that_boots_with_another_trustd_token_has_no_api(operator):
    operator.lab.expect("reboot-without-a-drain")
    boot = operator.lab.get("node", "w1")["status"]["nodeInfo"]["bootID"]
    operator.apply("w1", "reboot", trustd_token=Level.DROP)
    wait_until(lambda: operator.readiness("w1") == "Unknown", "w1 to go down")
    operator.lab.clock.sleep(3)
    assert "connection refused" in talos_error(operator.cluster, operator.talosconfig, "w1")
    operator.apply("cp1", "reboot", trustd_token=Level.DROP)
    wait_until(lambda: not talos_error(operator.cluster, operator.talosconfig, "w1"), "w1 to answer")
    wait_until(lambda: operator.lab.get("node", "w1")["status"]["nodeInfo"]["bootID"] != boot, "its new boot")
