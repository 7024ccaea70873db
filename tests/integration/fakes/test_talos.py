"""The collection's Talos clients get the same answers from the talosctl interpreter as from the real talosctl."""

import re
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import (
    ClockSkew,
    NothingArrived,
    TalosError,
    Unreachable,
)
from ansible_collections.bronze.talos.plugins.module_utils._clients import handshake, snapshot_transfer
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError, TalosApi, parse_table
from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import Talosctl
from ansible_collections.bronze.talos.plugins.module_utils._clients.web import HttpError, Web
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe
from lab import programs
from support.in_process import open_context
from support.lab import needs_talosctl, wait_until

HOUR = timedelta(hours=1)
INSTALLER = "ghcr.io/siderolabs/installer"


@pytest.fixture
def site(cluster):
    lab, session = cluster.lab, open_context(cluster.lab.directory).session
    bundle, program = session.bundle, session.talosctl.program

    def api(identity):
        return TalosApi(lab.transport, program, identity, lambda: None)

    admin = bundle.talos_ca.issue("test", "os:admin", HOUR)
    addresses = {name: machine["address"] for name, machine in lab.machines().items()}
    prefix = addresses["cp1"].rpartition(".")[0]
    return SimpleNamespace(
        **addresses,
        nobody=f"{prefix}.99",
        factory=f"http://{prefix}.1:18080",
        lab=lab,
        session=session,
        bundle=bundle,
        program=program,
        admin=admin,
        api=api,
        talos=api(admin),
    )


@pytest.fixture(params=[pytest.param(minor, marks=needs_talosctl(minor)) for minor in (13, 14)])
def newer(request, site, tmp_path):
    """A newer talosctl, for the same machines."""
    (tmp_path / "talosctl").symlink_to(programs.own_talosctl(request.param))
    program = Talosctl({"PATH": str(tmp_path)}).program
    return SimpleNamespace(minor=request.param, talos=TalosApi(site.lab.transport, program, site.admin, lambda: None))


@pytest.fixture
def other_bundle(site):
    return Bundle.parse(site.session.talosctl.generate_secrets(site.session.settings.config_contract), "another")


def failure(kind, call, *arguments, **keywords):
    with pytest.raises(TalosError) as caught:
        call(*arguments, **keywords)
    assert type(caught.value) is kind, caught.value
    return caught.value


def config_of(site, address, name="v1alpha1"):
    return site.talos.spec(address, "machineconfig", name)


def member(address):
    return Probe(Access.MEMBER, address)


def blank(site, host, fingerprint=None):
    machine = site.lab.machines()[host]
    return Probe(Access.MAINTENANCE, machine["address"], fingerprint or machine["fingerprint"])


def test_resources_are_read_by_name_alias_id_and_namespace(site):
    assert site.talos.spec(site.w1, "hostname")["hostname"] == "w1"
    assert site.talos.spec(site.w1, "HostnameStatuses.net.talos.dev", "hostname")["hostname"] == "w1"
    assert [disk.id for disk in site.talos.get(site.w1, "disks")] == ["loop0", "nvme0n1", "sda", "sdb"]
    assert site.talos.get(site.w1, "disks", "sdz") == []
    assert site.talos.get(site.w1, "addressspecs") == []
    assert site.talos.get(site.w1, "addressspecs", namespace="network-config")
    assert "type: controlplane" in config_of(site, site.cp1)
    error = failure(RpcError, site.talos.get, site.w1, "teapots")
    assert (error.code, str(error)) == (
        "NotFound",
        f'talosctl get teapots failed on {site.w1}: resource "teapots" is not registered',
    )


def test_a_read_makes_the_same_calls_on_the_machine(site):
    before = len(site.lab.calls())
    site.talos.get(site.w1, "disks", "sda")
    calls = [(call["host"], call["rpc"], call["detail"].get("id")) for call in site.lab.calls()[before:]]
    assert calls == [("w1", "Version", None), ("w1", "ResourceList", None), ("w1", "ResourceGet", "sda")]


def test_a_control_plane_forwards_reads_and_leaves_out_a_node_that_is_down(site):
    found = site.talos.get_from_many(site.cp1, [site.nobody, site.w1], "hostname")
    assert {address: each[0].spec["hostname"] for address, each in found.items()} == {site.cp1: "cp1", site.w1: "w1"}
    failure(NothingArrived, site.talos.call, site.nobody, "containers", via=site.cp1)
    error = failure(RpcError, site.talos.call, site.cp1, "containers", via=site.w1)
    assert (error.code, str(error).endswith("no request forwarding")) == ("PermissionDenied", True)


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("get version", ""),
        ("read /proc/sys/kernel/random/boot_id", "error reading file: "),
        ("list /var", "error fetching logs: "),
        ("logs controller-runtime", "error fetching logs: "),
        ("processes", ""),
        ("containers", "error getting container list: "),
        ("service", "error listing services: "),
        ("etcd members", "error getting members: "),
        ("etcd status", "error getting status: "),
        ("etcd alarm list", "error getting alarms: "),
        ("etcd leave", ""),
        ("bootstrap", "error executing bootstrap: "),
        ("reboot --wait=false", "error executing reboot: "),
        ("shutdown --wait=false", "error executing shutdown: "),
        ("reset --wait=false", "error executing reset: "),
        ("rollback", "error executing rollback: "),
        ("restart apid", "error restarting process: "),
        ("image pull pause", "error pulling image: "),
        ("upgrade --image=none --wait=false", "error performing upgrade: "),
    ],
)
def test_nothing_arrives_at_an_address_where_no_machine_listens(site, command, prefix):
    error = failure(NothingArrived, site.talos.call, site.nobody, *command.split())
    refused = f"transport: Error while dialing: dial tcp {site.nobody}:50000: connect: connection refused"
    assert str(error).partition(f"{site.nobody}: ")[2] == f'{prefix}connection error: desc = "{refused}"'


def test_a_newer_client_says_in_its_own_words_that_nothing_arrived(site, newer):
    from_node, version = "error from node {}: ", "{}: error getting server version: "
    checking = "error checking Talos version compatibility: "
    # The prefixes of talosctl 1.13 and 1.14.
    prefixes = {
        "get version": ("", version),
        "read /proc/version": ("error reading file: ", "error reading file: "),
        "list /var": ("error fetching logs: ", from_node),
        "logs controller-runtime": ("error fetching logs: ", from_node),
        "processes": ("", from_node),
        "containers": ("error getting container list: ", from_node),
        "service": ("error listing services: ", from_node),
        "service kubelet restart": ("error starting service: ", from_node),
        "etcd members": ("error getting members: ", from_node),
        "etcd status": ("error getting status: ", from_node),
        "etcd alarm list": ("error getting alarms: ", from_node),
        "etcd leave": ("", ""),
        "etcd remove-member ab": ("", from_node),
        "etcd forfeit-leadership": ("", from_node),
        "bootstrap": ("error executing bootstrap: ", "error executing bootstrap: "),
        "reboot --wait=false": ("error executing reboot: ", version),
        "shutdown --wait=false": ("error executing shutdown: ", version),
        "reset --wait=false": ("error executing reset: ", version),
        "rollback": ("error executing rollback: ", "error executing rollback on node {}: "),
        "restart apid": ("error restarting process: ", "error restarting process on node {}: "),
        "image pull pause": (from_node, from_node),
        "upgrade --image=none --no-reboot": (f"{checking}error getting server versions: ", checking + version),
    }
    refused = f"transport: Error while dialing: dial tcp {site.nobody}:50000: connect: connection refused"
    errors = {each: failure(NothingArrived, newer.talos.call, site.nobody, *each.split()) for each in prefixes}
    assert {each: str(error).partition(f"{site.nobody}: ")[2] for each, error in errors.items()} == {
        each: f'{words[newer.minor - 13].format(site.nobody)}connection error: desc = "{refused}"'
        for each, words in prefixes.items()
    }


def test_a_newer_client_reads_a_node_and_passes_its_refusals_on(site, newer):
    talos = newer.talos
    assert talos.etcd_members(site.cp1) == site.talos.etcd_members(site.cp1)
    assert talos.etcd_status(site.cp1, site.cp1) == site.talos.etcd_status(site.cp1, site.cp1)
    assert talos.service_states(site.cp1)["etcd"] == "Running"
    assert talos.get(site.w1, "disks", "sdz") == []
    for address in (site.cp1, site.w1):
        assert talos.list_folder(address, "/var/lib/kubelet") == ["pki"]
        assert talos.list_folder(address, "/var/missing") == []
    assert failure(RpcError, talos.etcd_members, site.w1).code == "Unimplemented"
    assert failure(RpcError, talos.call, site.cp1, "etcd", "remove-member", "ab").code == "NotFound"
    error = failure(RpcError, talos.apply_config, member(site.w1), "a: b", "auto")
    words = {13: "error applying new configuration", 14: f"{site.w1}: error applying configuration"}
    assert (error.code, words[newer.minor] in str(error)) == ("InvalidArgument", True)
    failure(NothingArrived, talos.call, site.nobody, "containers", via=site.cp1)


def test_talosctl_1_14_reads_no_node_if_one_does_not_tell_its_version(site, newer):
    found = newer.talos.get_from_many(site.cp1, [site.nobody, site.w1], "hostname")
    assert set(found) == {13: {site.cp1, site.w1}, 14: set()}[newer.minor]


def test_files_and_logs_are_read(site):
    assert re.fullmatch(r"[0-9a-f-]{36}", site.talos.boot_id(site.w1))
    for address in (site.cp1, site.w1):
        assert site.talos.list_folder(address, "/var/lib/kubelet") == ["pki"]
        assert site.talos.list_folder(address, "/var/missing") == []
        error = failure(RpcError, site.talos.call, address, "read", "/var/missing")
        assert str(error).endswith("error reading: stat /var/missing: no such file or directory")
        assert "controller starting" in site.talos.call(address, "logs", "controller-runtime").stdout
    assert site.talos.call(site.w1, "list", "/var/lib/kubelet").stdout == ".\npki\nNODE   NAME\n"


def test_services_containers_and_processes_are_listed(site):
    states = site.talos.service_states(site.cp1)
    assert (states["etcd"], states["kubelet"]) == ("Running", "Running")
    assert wait_until(lambda: site.talos.running_containers(site.w1), "a container")
    (row,) = parse_table(site.talos.call(site.w1, "containers").stdout)
    assert row == {
        "NODE": site.w1,
        "NAMESPACE": "system",
        "ID": "apid",
        "IMAGE": "",
        "PID": "2000",
        "STATUS": "RUNNING",
    }
    assert "/sbin/init" in site.talos.call(site.w1, "processes").stdout
    error = failure(RpcError, site.talos.call, site.cp1, "service", "etcd", "restart")
    assert str(error).endswith(f'{site.cp1}: service "etcd" doesn\'t support restart operation via API')


def test_etcd_is_read_and_refuses_in_its_own_words(site):
    (only,) = site.talos.etcd_members(site.cp1)
    assert only == type(only)(only.id, "cp1", (f"https://{site.cp1}:2380",), False)
    status = site.talos.etcd_status(site.cp1, site.cp1)
    assert status == type(status)(only.id, only.id, "", "3.6.0", "3.6.8", status.size, status.in_use)
    assert 0 < status.in_use <= status.size
    assert site.talos.etcd_alarms(site.cp1) == []
    assert failure(RpcError, site.talos.etcd_members, site.w1).code == "Unimplemented"
    assert failure(RpcError, site.talos.call, site.cp1, "bootstrap").code == "AlreadyExists"
    assert failure(RpcError, site.talos.call, site.cp1, "etcd", "remove-member", "ab").code == "NotFound"
    assert "only one member" in str(failure(RpcError, site.talos.call, site.cp1, "etcd", "forfeit-leadership"))
    assert len(snapshot_transfer.download(site.talos, site.cp1)) % 512 == 32


def test_an_etcd_alarm_is_listed(site, cluster):
    (only,) = site.talos.etcd_members(site.cp1)
    with cluster.fault("etcd-alarm", "cp1"):
        assert site.talos.etcd_alarms(site.cp1) == [f"NOSPACE on member {only.id}"]


def test_a_reader_may_neither_read_the_config_nor_reboot(site):
    reader = site.api(site.bundle.talos_ca.issue("test", "os:reader", HOUR))
    assert reader.spec(site.w1, "hostname")
    assert failure(RpcError, reader.get, site.w1, "machineconfig").code == "PermissionDenied"
    assert failure(RpcError, reader.call, site.w1, "reboot", "--wait=false").code == "PermissionDenied"


def test_a_node_admits_only_valid_certificates_of_its_own_ca(site, other_bundle):
    foreign = other_bundle.talos_ca.issue("test", "os:admin", HOUR)
    expired = site.bundle.talos_ca.issue("test", "os:admin", -HOUR / 2)
    for identity, is_admitted in ((site.admin, True), (replace(foreign, ca=site.admin.ca), False), (expired, False)):
        assert handshake.talos_admits(site.lab.transport, site.program, site.w1, identity) is is_admitted
    error = failure(NothingArrived, site.api(foreign).get, site.w1, "version")
    assert "x509: certificate signed by unknown authority" in str(error)


def test_a_handshake_shows_the_certificate_of_a_member_and_of_a_blank_machine(site):
    transport = site.lab.transport
    assert handshake.read_listener(transport, site.w1).is_signed_by(site.admin.ca)
    listener = handshake.read_listener(transport, site.spare1)
    assert not listener.is_signed_by(site.admin.ca)
    assert listener.fingerprint == site.lab.machines()["spare1"]["fingerprint"]
    assert "Connection refused" in str(failure(Unreachable, handshake.read_listener, transport, site.nobody))


def test_a_blank_machine_answers_only_the_insecure_client_that_knows_its_fingerprint(site):
    assert site.talos.get(blank(site, "spare1"), "disks")
    assert failure(RpcError, site.talos.call, blank(site, "spare1"), "get", "machineconfig").code == "PermissionDenied"
    failure(NothingArrived, site.talos.get, site.spare1, "disks")
    impostor = blank(site, "spare1", site.lab.machines()["spare2"]["fingerprint"])
    error = failure(NothingArrived, site.talos.apply_config, impostor, config_of(site, site.w1), "auto")
    assert "doesn't match the provided fingerprints" in str(error)
    assert failure(RpcError, site.talos.apply_config, blank(site, "spare1"), "a: b", "auto").code == "InvalidArgument"


def test_etcd_and_the_api_server_admit_only_their_own_ca(site, other_bundle):
    transport, server = site.lab.transport, f"https://{site.cp1}:6443"
    own, foreign = (each.authority("etcd").issue("test", "test", HOUR) for each in (site.bundle, other_bundle))
    assert handshake.etcd_admits(transport, site.cp1, own)
    assert not handshake.etcd_admits(transport, site.cp1, replace(foreign, ca=own.ca))
    assert "CERTIFICATE_VERIFY_FAILED" in str(failure(Unreachable, handshake.etcd_admits, transport, site.cp1, foreign))
    assert [handshake.listens(transport, each, handshake.ETCD_PORT) for each in (site.cp1, site.w1)] == [True, False]
    own, foreign = (each.kubernetes_ca.issue("test", "test", HOUR) for each in (site.bundle, other_bundle))
    assert handshake.kubernetes_admits(transport, server, own)
    assert not handshake.kubernetes_admits(transport, server, replace(foreign, ca=own.ca))
    error = failure(Unreachable, handshake.kubernetes_admits, transport, server, foreign)
    assert "CERTIFICATE_VERIFY_FAILED" in str(error)
    failure(Unreachable, handshake.kubernetes_admits, transport, f"https://{site.w1}:6443", own)


def test_the_image_factory_and_the_chart_repository_answer(site):
    web = Web(site.lab.transport, {})
    identifier = re.search(rb"[0-9a-f]{64}", web.fetch(f"{site.factory}/schematics", method="POST", body=b"{}"))[0]
    assert web.fetch(f"{site.factory}/schematics/{identifier.decode()}") == b"customization: {}\n"
    assert b"cilium" in web.fetch(f"{site.factory}/charts/index.yaml")
    for path in ("schematics/none", "charts/none.tgz"):
        assert failure(HttpError, web.fetch, f"{site.factory}/{path}").status == 404


def test_a_config_is_refused_staged_or_tried_as_its_mode_says(site):
    before = config_of(site, site.w1)
    needs_reboot = site.session.talosctl.patch(before, ["machine: {env: {A: b}}"])
    error = failure(RpcError, site.talos.apply_config, member(site.w1), needs_reboot, "no-reboot")
    assert (error.code, str(error).endswith("can't be applied in immediate mode")) == ("InvalidArgument", True)
    site.talos.apply_config(member(site.w1), needs_reboot, "staged")
    assert (config_of(site, site.w1), config_of(site, site.w1, "persistent")) == (before, needs_reboot)
    site.talos.apply_config(member(site.w1), before, "no-reboot")
    labelled = site.session.talosctl.patch(before, ["machine: {nodeAnnotations: {a: b}}"])
    site.talos.apply_config(member(site.w1), labelled, "try", "--timeout", "3s")
    assert config_of(site, site.w1) == labelled
    wait_until(lambda: config_of(site, site.w1) == before, "the rollback", 30)


def test_a_pull_fails_for_a_missing_image_and_times_out_for_a_slow_one(site, cluster):
    site.talos.call(site.w1, "image", "pull", f"{INSTALLER}:v1.12.7", "--namespace", "system")
    assert site.lab.calls("ImagePull")[-1]["detail"] == {"namespace": "NS_SYSTEM", "reference": f"{INSTALLER}:v1.12.7"}
    assert failure(RpcError, site.talos.call, site.w1, "image", "pull", f"{INSTALLER}:v9").code == "NotFound"
    with cluster.fault("slow-pull", "w1"):
        error = failure(Unreachable, site.talos.call, site.w1, "image", "pull", "pause", timeout=1)
    assert str(error) == "talosctl image did not finish within 1 s"


def test_an_upgrade_and_a_rollback_each_bring_the_node_back_on_another_version(site, cluster):
    def runs(version):
        try:
            status = site.talos.spec(site.w1, "machinestatus")["status"]
            return status["ready"] and site.talos.spec(site.w1, "version")["version"] == version
        except TalosError:
            return False

    flags = ("--image", f"{INSTALLER}:v1.12.7", "--wait=false", "--reboot-mode=powercycle")
    assert "Upgrade request received" in site.talos.call(site.w1, "upgrade", *flags).stdout
    assert site.lab.calls("Upgrade")[-1]["detail"] == {"image": f"{INSTALLER}:v1.12.7", "reboot_mode": "POWERCYCLE"}
    wait_until(lambda: runs("v1.12.7"), "the new version")
    site.talos.call(site.w1, "rollback")
    wait_until(lambda: runs("v1.12.6"), "the old version")


def test_a_node_whose_clock_is_ahead_shows_a_certificate_that_is_not_valid_yet(site, cluster):
    with cluster.fault("clock-ahead", "spare2", value="600"):
        site.lab.fault("down", "spare2")
        site.lab.fault("up", "spare2")
        assert isinstance(handshake.read_listener(site.lab.transport, site.spare2).clock_skew(site.spare2), ClockSkew)
        failure(ClockSkew, site.talos.get, site.spare2, "version")
