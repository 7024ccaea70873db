"""rotate.yml is killed after one of its writes and run again."""

import json
import signal
from contextlib import contextmanager

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import REQUEST, assert_settled, bundle_of, talos_error

from support.crashes import EVERY_WRITE, crash_and_rerun, points
from support.lab import needs_talosctl, wait_until
from support.rolling import BARE, running_cluster

pytestmark = [pytest.mark.long, pytest.mark.extended]
# Those of a rotation of the Talos CA on two nodes, at the least. Counting them would take a rotation of its own.
WRITES = 12


@contextmanager
def small_cluster(directory, version):
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "talos_version": version}
    with running_cluster(directory, {**BARE, "talos_wait_timeout": 180}, **options) as cluster:
        cluster.lab.expect("quorum-lost", *(rotating.GAPS if version == "v1.12.6" else ()))
        rotating.add_secrets(cluster)
        yield cluster


def assert_rotated(cluster, old_talosconfig):
    for host in ("cp1", "w1"):
        assert talos_error(cluster, old_talosconfig, host)
        assert not talos_error(cluster, cluster.lab.cluster_dir / "out" / "talosconfig", host)
    assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
    assert_settled(cluster)


def test_a_killed_rotation_ends_the_same(tmp_path):
    with small_cluster(tmp_path, "v1.12.6") as cluster:
        for point in points(WRITES, [(0.3, 0.9)]):
            talosconfig = rotating.copy_of(cluster, "talosconfig", tmp_path)
            if not crash_and_rerun(cluster, point, WRITES, "rotate", talos_rotate="talos_ca", **REQUEST):
                break
            assert_rotated(cluster, talosconfig)


@pytest.mark.skipif(not EVERY_WRITE, reason="it belongs to make crash-sweep")
@pytest.mark.parametrize("version", ["v1.12.6", pytest.param("v1.14.0", marks=needs_talosctl(14))])
def test_one_rotation_of_everything_is_killed_each_time_that_it_gets_a_write_further(tmp_path, version):
    with small_cluster(tmp_path, version) as cluster:
        lab, pidfile, old = cluster.lab, tmp_path / "run.pid", bundle_of(cluster)
        talosconfig, seen, point = rotating.copy_of(cluster, "talosconfig", tmp_path), set(), 2
        while not (retired := list(lab.cluster_dir.glob("bundles/until-*"))):
            lab.kill_after(point, pidfile)
            with cluster.started("rotate", talos_rotate="all", **REQUEST) as process:
                pidfile.write_text(str(process.pid))
                output, _ = process.communicate(timeout=1200)
            assert process.returncode in (0, -signal.SIGKILL), output
            place = whereabouts(cluster)
            print(f"killed after write {point}: {output.splitlines()[-1][:100]}", flush=True)
            # The first write claims the Lease.
            point = point + 1 if place in seen else 2
            seen.add(place)
        lab.kill_after(0, pidfile)
        assert [bundle_of(cluster, each) for each in retired] == [old]
        kept = rotating.values(old) & rotating.values(bundle_of(cluster))
        assert kept == ({old["secrets"]["secretboxencryptionsecret"]} if version == "v1.12.6" else set())
        assert_rotated(cluster, talosconfig)


def whereabouts(cluster):
    def record():
        return cluster.lab.kubectl("get", "configmap", "bronze-talos", "-nkube-system", "-ojson", check=False)

    stored, last = json.loads(wait_until(record, "the API")), cluster.lab.writes()[-1]
    return json.dumps(
        [stored["data"], stored["metadata"].get("annotations"), last["host"], last["rpc"], last["detail"]]
    )
