"""Twice the hosts take about twice the function calls. bench/growth.py measures whole playbooks."""

import gc
import json
import sys
from base64 import b64encode
from ipaddress import ip_address
from itertools import count
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Output
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import NodeEntry, Record
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.identity import identity_problems
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.relabel import Hardware, relabel
from ansible_collections.bronze.talos.plugins.module_utils._cluster.state import ClusterState, Phase
from ansible_collections.bronze.talos.plugins.module_utils._config.membership import Membership
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.files import PatchFiles
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import HIDDEN, Redactor
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Cluster, Node
from ansible_collections.bronze.talos.plugins.module_utils._talos.firewall import Port
from ansible_collections.bronze.talos.plugins.module_utils._talos.image import BootedImage
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.plugin_utils._unread_files import unread_variables
from support.firewalls import BLOCK, rule

LINUX_ARGUMENT_BYTES = 128 * 1024


def calls_of(work):
    counter, earlier = count(), sys.getprofile()
    # A collection would add the calls of other tests' finalizers.
    gc.disable()
    sys.setprofile(lambda *_: next(counter))
    try:
        work()
    finally:
        sys.setprofile(earlier)
        gc.enable()
    return next(counter)


def assert_linear(prepare, size=40):
    """`prepare` takes a number of hosts, and returns the work to count."""
    # The first run fills the caches of parsed addresses and patterns.
    prepare(2 * size)()
    assert calls_of(prepare(2 * size)) <= 2.25 * calls_of(prepare(size))


def cluster_of(size, **settings):
    def node(number):
        role = "worker" if number else "controlplane"
        return Node(f"n{number}", role, f"192.0.2.{number + 1}", (), SimpleNamespace(hostname=None))

    return Cluster(SimpleNamespace(schedule_on_controlplanes=False, **settings), tuple(map(node, range(size))))


@pytest.mark.parametrize(
    ("source", "has_warnings"), [("192.0.2.0/24", False), ("198.51.100.0/24", True)], ids=["admitted", "in doubt"]
)
def test_the_firewall_judges_each_client_once(source, has_warnings):
    documents = [BLOCK, rule("all", ["1-65535"], source)]
    config = MachineConfig("\n---\n".join(map(json.dumps, documents)))
    tunnel = SimpleNamespace(peer_ports=lambda *_: [Port(4789, "tcp", "a tunnel")])

    def prepare(size):
        cluster = cluster_of(size)

        def work():
            for node in cluster.workers:
                membership = Membership(cluster, node, config, tunnel, None)
                assert not list(membership.problems())
                assert any(membership.warnings()) == has_warnings

        return work

    assert_linear(prepare, size=10)


@pytest.mark.parametrize("has_orphan", [False, True])
def test_new_hosts_are_not_searched_for_in_the_record(has_orphan):
    def prepare(size):
        nodes = cluster_of(size).nodes
        members, newcomers = nodes[::2], nodes[1::2]
        entries = {node.name: NodeEntry(uuid=node.name, node_name=node.name) for node in members}
        record = Record(contract="v1.12", cni="cilium", kube_proxy="replaced", nodes=entries)
        listed = nodes[1:] if has_orphan else nodes

        def work():
            assert not relabel(record, listed, [node.name for node in listed], lambda node: Hardware(node.name, []))
            for node in newcomers:
                assert not list(identity_problems(record, node, SimpleNamespace(uuid=node.name, is_new=True)))

        return work

    assert_linear(prepare)


def test_the_control_planes_and_their_versions_are_found_once():
    config = MachineConfig("machine: {kubelet: {image: 'kubelet:v1.34.3'}}")
    machine = SimpleNamespace(config=config, is_new=True, booted=BootedImage(), version=None)

    def prepare(size):
        state = ClusterState(Phase.RUNNING, {}, dict.fromkeys(cluster_of(size).nodes, machine), None, True, None)
        return lambda: [(state.inputs_of(node), state.controlplane_members) for node in state.machines]

    assert_linear(prepare)


def test_only_the_first_folders_without_a_host_are_compared_with_every_host(tmp_path):
    def prepare(size):
        cluster = cluster_of(size, cluster_dir=tmp_path / str(size), config_contract=Minor(1, 12))
        for node in cluster.nodes:
            (folder := cluster.folder.host_patches / f"{node.name}x").mkdir(parents=True, exist_ok=True)
            (folder / "patch.yaml").touch()
        inventory = SimpleNamespace(group_names=set, host_names=lambda: {node.name for node in cluster.nodes})
        return lambda: [*PatchFiles(cluster, inventory, None).unused()][size - 1]

    assert_linear(prepare, size=10)


def test_the_variables_of_another_inventorys_hosts_are_not_compared_with_every_host(tmp_path):
    def prepare(size):
        (folder := tmp_path / str(size)).mkdir(exist_ok=True)
        names = {f"n{number}" for number in range(size)}
        for name in ("N1", *(f"{name}x" for name in names)):
            (folder / f"{name}.yml").write_text("talos_hostname: other\n")

        def work():
            assert [problem.remedy for problem in unread_variables(None, folder, names)] == ["Did you mean n1?"]

        return work

    assert_linear(prepare, size=10)


def test_secrets_of_each_host_are_found_without_trying_all_others():
    def prepare(size):
        secrets = {f"host_patches/n{number}/key.yaml": f"{number:03}-Tr0ub4dor" for number in range(size)}

        def work():
            redactor = Redactor()
            for source, secret in secrets.items():
                redactor.learn_encrypted(source, [("key", secret)])
            for source, secret in secrets.items():
                assert redactor.mask(f"it is {secret}.") == f"it is {HIDDEN}."
                assert redactor.encrypted_values_in({"url": f"a/{secret}", "other": "plain"}) == {f"a/{secret}"}
                assert redactor.source_of(f"a/{secret}", bool) == source

        return work

    assert_linear(prepare)


def test_a_secret_that_is_another_ones_base64_is_masked_in_its_own_base64_too():
    encoded = b64encode(b"Tr0ub4dor").decode()
    redactor = Redactor()
    redactor.learn_values(["Tr0ub4dor"])
    redactor.learn_inline([encoded])
    redactor.learn_encrypted("vault_password", [("", encoded)])
    assert redactor.mask(b64encode(encoded.encode()).decode()) == HIDDEN


def test_5000_ipv6_addresses_fit_into_the_arguments_of_talosctl():
    addresses = [str(ip_address("2001:db8:1111:2222:3333:4444:5555:6666") + number) for number in range(5000)]

    def call_talos(_program, arguments, _timeout):
        nodes = arguments[arguments.index("--nodes") + 1]
        assert len(nodes) < LINUX_ARGUMENT_BYTES
        table = "".join(f"{node:42}x\n" for node in ["NODE", *nodes.split(",")])
        return Output(0, table, "", b"")

    transport = SimpleNamespace(locate=str, call_talos=call_talos)
    talos = TalosApi(transport, None, SimpleNamespace(ca=b"", certificate=b"", key=b""), None)
    assert list(talos.get_from_many(addresses[0], addresses, "version")) == addresses
    assert talos.lines_from_many(addresses[0], addresses, "service") == {address: ["x"] for address in addresses}
    assert [row["NODE"] for row in talos.list_on_many(addresses[0], addresses, "/")] == addresses
