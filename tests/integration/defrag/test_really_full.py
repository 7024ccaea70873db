"""defrag against the real etcd, filled through the real API server until it raises NOSPACE."""

import json
import subprocess
from itertools import count

import pytest

from support.interruptions.full_etcd import quota_patch
from support.lab import BIN, Lab
from support.rolling import BARE, Rolling

pytestmark = [pytest.mark.extended, pytest.mark.long]

QUOTA = 8_000_000
BATCHES = count()
PATCH = "group_patches/talos_controlplane/etcd.yaml"


@pytest.fixture
def cluster(tmp_path):
    with Lab(tmp_path, controlplanes=3, workers=1, no_storage=True, in_memory=False) as lab:
        cluster = Rolling(lab)
        cluster.project.set(**BARE)
        cluster.project.write(PATCH, quota_patch(QUOTA))
        cluster.project.run("site")
        cluster.new_writes()
        yield cluster


def fill(lab, *, overwrite):
    """Write ConfigMaps of 30 kB, either new ones or the same ones again, until etcd refuses."""
    for batch in BATCHES:
        names = [f"ballast-{0 if overwrite else batch}-{number}" for number in range(40)]
        common = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"text": f"{batch:05}" * 6000}}
        items = [{**common, "metadata": {"name": name}} for name in names]
        try:
            lab.kubectl("apply", "--server-side", "--filename=-", stdin="\n".join(map(json.dumps, items)))
        except AssertionError as error:
            if "database space exceeded" not in str(error):
                raise
            return


def etcdctl(lab, *arguments):
    home = lab.directory / "lab" / "kubernetes" / "kubernetes"
    server = json.loads(lab.kubectl("config", "view", "--output=json"))["clusters"][0]["cluster"]["server"]
    connection = [f"--endpoints={server.rpartition(':')[0]}:2379", f"--cacert={home / 'etcd-trusted.crt'}"]
    connection += [f"--cert={home / 'etcd.crt'}", f"--key={home / 'etcd.key'}", "--command-timeout=60s"]
    done = subprocess.run([BIN / "etcdctl", *connection, *arguments], capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return done.stdout


def status(lab):
    return json.loads(etcdctl(lab, "endpoint", "status", "--write-out=json"))[0]["Status"]


def test_a_defragmentation_frees_what_has_been_compacted(cluster):
    lab, project = cluster.lab, cluster.project
    fill(lab, overwrite=True)
    project.fail("reboot", talos_nodes="w1").says("it is full", "bronze.talos.defrag")

    # This is what etcd does by itself if auto-compaction-retention is set.
    etcdctl(lab, "compact", "--physical", str(status(lab)["header"]["revision"]))
    run = project.run("defrag")
    print(run.output)

    assert status(lab)["dbSize"] < QUOTA / 2
    lab.kubectl("create", "configmap", "afterwards")
    assert not project.run("defrag").changed
    assert (etcdctl(lab, "alarm", "list"), lab.audit(), cluster.restarted()) == ("", [], [])


def test_a_larger_quota_is_rolled_out_while_etcd_is_full(cluster):
    lab, project = cluster.lab, cluster.project
    fill(lab, overwrite=False)
    # The first defragmentation gains a little, by packing the pages more tightly.
    while not (refused := project.attempt("defrag")).code:
        fill(lab, overwrite=False)
    print(refused.says("the data itself fills the quota").output)
    assert "NOSPACE" in etcdctl(lab, "alarm", "list")

    project.write(PATCH, quota_patch(2 * QUOTA))
    lab.expect("reboot-without-a-drain", "endpoint-down")

    run = project.run("defrag", talos_allow="no_drain")
    print(run.output)

    assert sorted(cluster.restarted()) == ["cp1", "cp2", "cp3"]
    lab.kubectl("create", "configmap", "afterwards", f"--from-literal=text={'x' * 100_000}")
    assert status(lab)["dbSizeInUse"] > QUOTA * 0.9
    assert (etcdctl(lab, "alarm", "list"), lab.audit()) == ("", [])
    project.run("plan", talos_fail_on_drift=True)
