"""With the user's hooks, a rotation pauses at each pass of reboots, and rotate.yml takes the nodes through it."""

from datetime import datetime, timedelta

import pytest
import yaml
from integration.rotation import rotating
from integration.rotation.rotating import REQUEST, assert_settled, bundle_of, journal_of, writes

from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import PLACES
from support.hooks import around, failing_on, hooks_in, watch_hooks, write_hooks
from support.lab import Lab
from support.repository.git import Checkout
from support.repository.sops import SopsKey
from support.rolling import BARE, Rolling, running_cluster

pytestmark = pytest.mark.long
LOCK_TIMEOUT = 30
SMALL = {"controlplanes": 1, "workers": 1, "no_storage": True, "in_memory": True}


def prepared(cluster):
    cluster.lab.expect("quorum-lost", *rotating.GAPS)
    cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
    return cluster


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path, BARE, **SMALL) as running:
        yield prepared(running)


def request(cluster, secrets, **tasks):
    return {**REQUEST, "talos_rotate": secrets, **write_hooks(cluster.project, **tasks)}


def pause(seconds):
    return {"ansible.builtin.pause": {"seconds": seconds}}


def test_hooks_surround_every_reboot_of_all_four_passes_while_the_run_holds_the_lease(tmp_path):
    variables = {**BARE, "talos_kubelet_serving_certs": True, "talos_lock_timeout": LOCK_TIMEOUT}
    with running_cluster(tmp_path, variables, **SMALL) as cluster:
        lab, old, leases, restarted = prepared(cluster).lab, bundle_of(cluster), set(), []

        def at_hook(moment, host):
            lease = lab.get("lease", "bronze-talos", "kube-system")["spec"]
            assert lab.clock.now() - datetime.fromisoformat(lease["renewTime"]) < timedelta(seconds=LOCK_TIMEOUT)
            leases.add((lease["holderIdentity"], lease["acquireTime"]))
            assert cluster.cordoned() == set()
            assert "kubelet-server-current.pem" in cluster.project.talosctl(
                lab.address(host), "list", rotating.KUBELET_PKI
            )
            restarted.append(cluster.restarted())

        slow = [pause(2 * LOCK_TIMEOUT)]
        run = watch_hooks(cluster, at_hook, "rotate", **request(cluster, "all", before=slow, after=slow))

        hosts = ["cp1", "w1", "cp1", "cp1", "cp1"]
        assert hooks_in(run) == around(*hosts)
        assert restarted == [each for host in hosts for each in ([], [host])]
        assert len(leases) == 1
        assert rotating.values(old) & rotating.values(bundle_of(cluster)) == {
            old["secrets"]["secretboxencryptionsecret"]
        }
        artifact = run.artifact("bronze_talos_rotate")
        assert list(artifact.pop("skipped")) == ["secretbox"]
        assert any("The old etcd client certificate is refused" in line for line in artifact.pop("proof"))
        assert artifact == {"finished": True, "rotated": [name for name in PLACES if name != "secretbox"]}
        assert_settled(cluster)


@pytest.mark.parametrize(
    ("moment", "at_first", "rebooted_at_first"),
    [("before", around("cp1"), ["cp1"]), ("after", [*around("cp1"), "before w1"], ["cp1", "w1"])],
)
def test_a_hook_that_fails_stops_the_rotation_and_the_next_run_finishes_it(
    cluster, moment, at_first, rebooted_at_first
):
    run = cluster.project.fail("rotate", **request(cluster, "tokens", **{moment: [failing_on("w1")]}))

    run.says("the user's check failed")
    assert (hooks_in(run), cluster.restarted()) == (at_first, rebooted_at_first)
    assert (list(journal_of(cluster)), cluster.cordoned(), cluster.is_locked()) == (["rotate"], set(), False)

    run = cluster.project.run("rotate", **request(cluster, "tokens"))

    assert (hooks_in(run), rebooted_at_first + cluster.restarted()) == (around("w1"), ["cp1", "w1"])
    assert run.artifact("bronze_talos_rotate")["finished"] is True
    assert_settled(cluster)


@pytest.mark.extended
def test_a_window_that_closes_leaves_the_other_nodes_and_their_hooks_to_the_next_run(cluster):
    closes = (cluster.lab.clock.now() + timedelta(hours=1)).isoformat()
    variables = request(cluster, "tokens", after=[pause(3600)])

    run = cluster.project.run("rotate", talos_window_end=closes, **variables)

    run.says("w1 is left for the next run", "the old secrets may still be accepted", "within 12 hours")
    assert (hooks_in(run), cluster.restarted()) == (around("cp1"), ["cp1"])
    assert run.artifact("bronze_talos_rotate") == {"rotated": ["tokens"], "skipped": {}, "finished": False, "proof": []}
    assert (cluster.out_of_service(), cluster.is_locked()) == (set(), False)

    run = cluster.project.run("rotate", **request(cluster, "tokens"))

    assert (hooks_in(run), cluster.restarted()) == (around("w1"), ["w1"])
    assert_settled(cluster)


@pytest.mark.extended
def test_a_hook_may_restore_the_tracked_bundle_from_git(tmp_path):
    key = SopsKey(tmp_path)
    with Lab(tmp_path, **SMALL) as lab:
        cluster, path = prepared(Rolling(lab)), lab.cluster_dir / "secrets.sops.yaml"
        cluster.project.environment |= key.environment
        cluster.project.set(**BARE, talos_encrypt_secrets="sops")
        cluster.project.run("site")
        Checkout.init(tmp_path).commit_all()
        committed, was_reverted = path.read_bytes(), []
        restore = [
            {
                "ansible.builtin.command": {"cmd": "git restore .", "chdir": str(tmp_path)},
                "when": "inventory_hostname == 'cp1'",
            }
        ]

        run = watch_hooks(
            cluster,
            lambda *_: was_reverted.append(path.read_bytes() == committed),
            "rotate",
            **request(cluster, "talos_ca,kubernetes_ca", before=restore),
        )

        assert (hooks_in(run), was_reverted[0]) == (around("cp1", "w1"), True)
        (issued,) = lab.cluster_dir.glob("bundles/since-*/secrets.sops.yaml")
        assert path.read_bytes() != committed
        assert yaml.safe_load(key.decrypt(path)) == yaml.safe_load(key.decrypt(issued))
        cluster.project.run("plan", talos_fail_on_drift=True)
        assert (lab.audit(), journal_of(cluster), cluster.is_locked()) == ([], {}, False)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.extended
def test_given_credentials_are_not_used_although_the_rotation_voids_them(cluster, tmp_path, fails):
    given = {f"talos_{name}": str(rotating.copy_of(cluster, name, tmp_path)) for name in ("talosconfig", "kubeconfig")}
    variables = request(cluster, "talos_ca,kubernetes_ca", after=[failing_on("w1")] if fails else [])

    run = cluster.project.attempt("rotate", **variables, **given)

    assert bool(run.code) is fails, run.output
    assert (cluster.restarted(), cluster.is_locked()) == (["cp1", "w1"], False), run.output
    if fails:
        run = cluster.project.run("rotate", **request(cluster, ""), **given)
    assert "could not be released" not in run.text
    assert rotating.talos_error(cluster, given["talos_talosconfig"], "w1")
    assert_settled(cluster)


def test_check_mode_prints_the_whole_plan_and_runs_no_hook(cluster):
    before = writes(cluster)

    run = cluster.project.run("rotate", "--check", **request(cluster, "all"))

    assert run.text.count("drains and reboots cp1") == 4
    assert (hooks_in(run), writes(cluster), run.artifact("bronze_talos_rotate")["finished"]) == ([], before, False)
    assert run.changed
    assert not (cluster.lab.cluster_dir / "bundles").exists()
