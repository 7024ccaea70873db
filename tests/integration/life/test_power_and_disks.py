"""shutdown.yml, startup.yml and replace_disk.yml, on a cluster with volumes, Ceph and databases."""

import json
from unittest import mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.power import shutdown
from support.lab import EACH_TALOS, wait_until
from support.rolling import BARE, running_cluster
from support.storage_site import LONGHORN, Site

pytestmark = pytest.mark.also_real
WORKERS, CONTROLPLANES = ["w1", "w2", "w3"], ["cp1", "cp2", "cp3"]
DATABASES, HIBERNATION = "clusters.postgresql.cnpg.io", "cnpg.io/hibernation"
REPLACE_DISK = "talos_operation name=replace_disk"


@pytest.fixture(scope="module", params=EACH_TALOS)
def running(tmp_path_factory, request):
    variables = BARE | {"talos_wait_timeout": 120, "talos_drain_timeout": 120}
    with running_cluster(tmp_path_factory.mktemp("power"), variables, talos_version=request.param) as cluster:
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        cluster.lab.kube("longhorn-install")
        cluster.add_volume("wide", *WORKERS)
        cluster.add_volume("solo", "w2")
        cluster.lab.kube("rook-install", *CONTROLPLANES)
        cluster.lab.kube("cnpg-database", "db", "w1", "w3")
        yield cluster


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    running.wait_for_volumes()
    assert running.out_of_service() == running.cordoned() == set()
    assert running.lab.audit() == []


def replicas(cluster):
    """A rebuild gives a replica another time, and so does a failure."""
    specs = {each["metadata"]["name"]: each["spec"] for each in cluster.lab.get("replicas.longhorn.io")}
    return {name: (spec["healthyAt"], spec.get("lastFailedAt")) for name, spec in specs.items()}


def switch_on(cluster, *hosts):
    for host in hosts:
        cluster.lab.fault("up", host)


def disk_of(cluster, host):
    node = cluster.lab.get("nodes.longhorn.io", host, LONGHORN)
    ((name, status),) = node["status"]["diskStatus"].items()
    return {"name": name, **status, **node["spec"]["disks"][name]}


def replace_disk(cluster, host, **variables):
    return cluster.module(REPLACE_DISK, talos_nodes=host, talos_confirm=host, **variables)


@pytest.mark.parametrize(
    ("module", "keywords", "cause"),
    [
        ("talos_shutdown", {}, "the whole cluster would be shut down"),
        ("talos_shutdown", {"talos_nodes": "all"}, "the whole cluster would be shut down"),
        ("talos_shutdown", {"talos_confirm": "lab", "limit": WORKERS}, "this run leaves out cp1, cp2, cp3"),
        ("talos_shutdown", {"talos_nodes": "cp1,cp2"}, "1 of its 3 members would be left"),
        ("talos_shutdown", {"talos_nodes": "talos_worker"}, "That counts the other named nodes"),
        (REPLACE_DISK, {"talos_nodes": "w1,w2", "talos_confirm": "w1,w2"}, "disks are replaced one at a time"),
        (REPLACE_DISK, {"talos_nodes": "w1"}, "talos_confirm: the data on the old disk is given up"),
        (REPLACE_DISK, {"talos_nodes": "cp1", "talos_confirm": "cp1"}, "only the disk of longhorn-v1"),
    ],
)
def test_a_refusal_comes_before_the_first_write(cluster, module, keywords, cause):
    writes = cluster.lab.command("writes")
    with pytest.raises(Refusal, match=cause):
        cluster.module(module, **keywords)
    assert cluster.lab.command("writes") == writes


@pytest.mark.parametrize("request_", [{"talos_nodes": "cp1,cp2"}, {"talos_confirm": "lab"}])
def test_nothing_is_switched_off_past_the_guards_when_the_api_cannot_be_read(cluster, monkeypatch, request_):
    monkeypatch.setattr(shutdown, "api_blocker", lambda _: "it is not ready")
    with pytest.raises(Refusal, match="Nothing can be quiesced"):
        cluster.module("talos_shutdown", **request_)
    assert cluster.new_writes() == []


def test_check_mode_says_what_would_happen_and_writes_nothing(cluster):
    writes = cluster.lab.command("writes")
    assert len(cluster.module("talos_shutdown", check_mode=True, talos_confirm="lab")["stopped"]) == 6
    assert cluster.module("talos_shutdown", check_mode=True, talos_nodes="w2")["stopped"] == ["w2"]
    instructions = replace_disk(cluster, "w2", check_mode=True)["msg"]
    assert "Swap /dev/nvme0n1" in instructions
    assert "bronze.talos.shutdown -e talos_nodes=w2`" in instructions
    assert not cluster.module("talos_startup", check_mode=True)["changed"]
    assert cluster.lab.command("writes") == writes


def test_a_live_disk_is_emptied_swapped_while_its_node_is_off_and_filled_again(cluster):
    request, old = {"talos_nodes": "w2", "talos_confirm": "w2"}, disk_of(cluster, "w2")

    cluster.project.run("replace_disk", **request).says("It is out of service. Swap /dev/nvme0n1 (1.0 TB")
    assert "w2" not in Site(cluster.lab).holders("solo")
    assert replace_disk(cluster, "w2").items() >= {"changed": False, "state": "waiting"}.items()
    assert cluster.module("talos_shutdown", talos_nodes="w2")["stopped"] == ["w2"]
    cluster.lab.fault("swap-disk", "w2")
    switch_on(cluster, "w2")
    assert cluster.project.run("startup", talos_nodes="w2").artifact("bronze_talos_startup")["started"] == ["w2"]
    assert cluster.out_of_service() == cluster.cordoned() == {"w2"}

    assert replace_disk(cluster, "w2")["state"] == "replaced"

    new = disk_of(cluster, "w2")
    assert new["diskUUID"] != old["diskUUID"]
    assert {key: new[key] for key in ("storageMaximum", "storageReserved", "allowScheduling")}.items() <= old.items()
    assert (Site(cluster.lab).holders("wide"), set(cluster.robustness().values())) == (WORKERS, {"healthy"})
    assert not replace_disk(cluster, "w2")["changed"]
    assert cluster.new_rpcs() == ["Shutdown", "Reboot"]


def test_a_dead_disk_costs_no_volume_unasked_and_longhorn_never_gets_the_system_disk(cluster):
    lab, site = cluster.lab, Site(cluster.lab)
    lab.kube("longhorn-volume", "archive", "w2", "detached")
    lab.fault("pull-disk", "w2")
    site.wait_for_disk("w2", "False")
    with pytest.raises(Refusal, match=r"volume archive.*its last replica is on the disk"):
        replace_disk(cluster, "w2", talos_allow="downtime")
    lab.kubectl("delete", "volumes.longhorn.io,replicas.longhorn.io", "-n", LONGHORN, "-l", "longhornvolume=archive")
    old = disk_of(cluster, "w2")

    cluster.module("talos_shutdown", talos_nodes="w2")
    switch_on(cluster, "w2")
    wait_until(lambda: cluster.rows()["w2"]["ready"], "the Node")
    assert "Put a blank disk in" in replace_disk(cluster, "w2")["msg"]
    lab.fault("second-disk", "w2")
    with pytest.raises(Refusal, match=r"Talos cannot provision it \(no disks matched"):
        replace_disk(cluster, "w2")
    assert disk_of(cluster, "w2")["name"] == old["name"]

    lab.fault("swap-disk", "w2")
    assert replace_disk(cluster, "w2")["state"] == "replaced"
    assert disk_of(cluster, "w2")["storageMaximum"] > 10**12 * 0.9


def test_a_disk_that_died_while_its_node_was_evacuated_is_replaced_after_the_failed_resume(cluster):
    cluster.project.run("evacuate", talos_nodes="w2")
    cluster.lab.fault("swap-disk", "w2")
    Site(cluster.lab).wait_for_disk("w2", "False")
    cluster.project.fail("resume", talos_nodes="w2", talos_wait_timeout=3).says("bronze.talos.replace_disk")

    outcome = replace_disk(cluster, "w2")

    assert cluster.out_of_service() == set()
    assert outcome["msg"] == "It has its new disk. It is in service."


def test_a_node_that_was_switched_off_is_named_until_it_is_back(cluster):
    assert cluster.project.run("shutdown", talos_nodes="cp3").artifact("bronze_talos_shutdown") == {"stopped": ["cp3"]}
    assert "talos.startup -e talos_nodes=cp3" in cluster.module("talos_plan")["clusters"][0]["notes"][0]
    with pytest.raises(DeadlineExpired, match="the machines: cp3 is unreachable"):
        cluster.module("talos_startup", talos_wait_timeout=1)
    switch_on(cluster, "cp3")
    started = {"changed": True, "changed_hosts": ["cp3"], "started": ["cp3"], "casualties": []}
    assert cluster.module("talos_startup") == started


def test_what_cannot_be_quiesced_is_refused(cluster):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "none"}}]
    Site(cluster.lab).apply("v1", "Pod", "lone", {"containers": [{"name": "a", "image": "a"}], "volumes": volumes})
    cluster.lab.kube("longhorn-volume", "pinned", "w1", "by-hand")
    with pytest.raises(Refusal, match=r"(?s)pod default/lone: it has a volume.*volume pinned.*by hand"):
        cluster.module("talos_shutdown", talos_confirm="lab")
    # One instance more than there are nodes, so the database never becomes healthy.
    cluster.lab.kubectl("patch", DATABASES, "db", "--type=merge", "--patch", '{"spec": {"instances": 7}}')
    wait_until(lambda: "Waiting" in cluster.database("db")["phase"], "an unhealthy database")
    cluster.lab.kubectl("annotate", DATABASES, "db", f"{HIBERNATION}=on")
    wait_until(lambda: cluster.database("db").get("conditions"), "the operator")
    with pytest.raises(Refusal, match="database default/db: only a healthy one hibernates"):
        cluster.module("talos_shutdown", talos_confirm="lab")
    cluster.lab.kubectl("annotate", DATABASES, "db", f"{HIBERNATION}-")
    cluster.lab.kubectl("patch", DATABASES, "db", "--type=merge", "--patch", '{"spec": {"instances": 2}}')
    wait_until(lambda: "healthy" in cluster.database("db")["phase"], "a healthy database")
    cluster.lab.kubectl("delete", "pod", "lone", *(f"db-{number}" for number in range(3, 8)))
    cluster.lab.kubectl(
        "delete", "volumes.longhorn.io,replicas.longhorn.io", "-n", LONGHORN, "-l", "longhornvolume=pinned"
    )


def test_the_whole_cluster_is_shut_down_and_starts_in_any_order_with_no_replica_rebuilt(cluster):
    lab = cluster.lab
    lab.kube("cnpg-database", "dormant", "w2")
    lab.kubectl("annotate", DATABASES, "dormant", f"{HIBERNATION}=on")
    lab.kubectl("cordon", "cp2")
    lab.expect("quorum-lost", "ceph-unavailable")
    before = replicas(cluster)

    with mock.patch.dict(cluster.project.environment, ANSIBLE_STDOUT_CALLBACK="bronze.talos.progress"):
        cluster.project.run("shutdown", talos_confirm="lab").says("Changed: cp1, cp2, cp3, w1, w2, w3.")

    stopped = [call["host"] for call in cluster.new_writes()]
    assert (sorted(stopped[:3]), sorted(stopped[3:])) == (WORKERS, CONTROLPLANES)
    assert list(lab.cluster_dir.glob("out/snapshots/etcd-lab-*"))
    assert not [pod for pod in lab.get("pods", namespace="rook-ceph") if pod["spec"].get("nodeName")]
    assert not cluster.module("talos_shutdown", talos_confirm="lab")["changed"]

    assert cluster.module("talos_startup", check_mode=True)["changed_hosts"] == [*CONTROLPLANES, *WORKERS]

    switch_on(cluster, "w3", "cp1")
    with pytest.raises(DeadlineExpired, match="no answer from cp2, cp3"):
        cluster.module("talos_startup", talos_wait_timeout=1)
    switch_on(cluster, "cp3", "w1", "cp2")
    with pytest.raises(DeadlineExpired, match="the machines: w2 is unreachable"):
        cluster.module("talos_startup", talos_wait_timeout=10)
    with pytest.raises(Refusal, match="without w2, volumes would lose"):
        cluster.module("talos_startup", limit=[*CONTROLPLANES, "w1", "w3"])
    with pytest.raises(Refusal, match="it is shut down, or on its way"):
        cluster.module("node_drain", "w1", {"state": "uncordoned"})
    assert {each["status"]["state"] for each in lab.get("volumes.longhorn.io")} == {"detached"}
    switch_on(cluster, "w2")
    run = cluster.project.fail("startup", talos_wait_timeout=15)

    # Its daemons cannot return to the node that the user has cordoned.
    run.says("this has not recovered", "MON_DOWN", "A diagnosis found:")
    assert cluster.cordoned() == {"cp2"}
    lab.kubectl("uncordon", "cp2")
    assert cluster.module("talos_startup") == {"changed": False, "changed_hosts": [], "started": [], "casualties": []}
    assert replicas(cluster) == before
    notes = {each["metadata"]["name"]: each["metadata"]["annotations"].get(HIBERNATION) for each in lab.get(DATABASES)}
    assert (notes, cluster.database("db")["readyInstances"]) == ({"db": None, "dormant": "on"}, 2)
    assert "bronze-talos-shutdown" not in json.dumps(lab.get("validatingadmissionpolicies"))
    assert not cluster.module("talos_plan")["differs"]


def test_after_a_power_cut_what_has_not_recovered_is_named(cluster):
    lab, (holder,) = cluster.lab, Site(cluster.lab).holders("solo")
    lab.expect("volume-faulted", "database-without-a-primary")
    for host in [*WORKERS, *CONTROLPLANES]:
        lab.fault("down", host)
    with cluster.fault("disk-not-ready", holder):
        switch_on(cluster, *WORKERS, *CONTROLPLANES)
        wait_until(lambda: all(row["ready"] for row in cluster.rows().values()), "the Nodes")
        outcome = cluster.module("talos_startup", talos_wait_timeout=5)
    assert (outcome["failed"], outcome["changed"]) == (True, False)
    assert "volume solo (default/solo) is faulted" in outcome["casualties"]
