"""Rotations on Talos 1.12, which holds only one of most keys."""

from functools import partial

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import assert_settled, bundle_of, is_refused, journal_of, rotate, talos_error, writes

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.holds import Hold
from ansible_collections.bronze.talos.plugins.module_utils._engine import maintenance
from support.lab import wait_until
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.also_real


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {**BARE, "talos_wait_timeout": 120}
    with running_cluster(
        tmp_path_factory.mktemp("rotate"), variables, controlplanes=1, workers=1, no_storage=True
    ) as up:
        up.lab.expect("quorum-lost", *rotating.GAPS)
        yield up


def refusal(cluster, secrets, **variables):
    before = writes(cluster)
    with pytest.raises(Refusal) as caught:
        rotate(cluster, secrets, **variables)
    assert writes(cluster) == before
    assert not (cluster.lab.cluster_dir / "bundles").exists()
    return str(caught.value)


@pytest.mark.parametrize(
    ("secrets", "variables", "words"),
    [
        ("", {}, "it must name the secrets"),
        ("talos_ca", {"talos_confirm": ""}, "Add -e talos_confirm=lab"),
        ("talos_ca", {"limit": ["cp1"]}, "leaves out w1"),
        ("talos_ca", {"talos_window_end": "2000-01-01T00:00:00Z"}, "talos_window_end: it has passed"),
        ("secretbox", {}, "reads only one key"),
        ("kubernetes_ca", {"talos_allow": ""}, "without the API until it restarts. Add -e talos_allow=downtime"),
        ("tokens", {"talos_allow": ""}, "the Kubernetes API is away while this node is down"),
        ("tokens", {"talos_before_node_tasks": "before.yml"}, "talos_before_node_tasks: there is no file"),
    ],
)
def test_a_refusal_comes_before_any_write(cluster, secrets, variables, words):
    assert words in refusal(cluster, secrets, **variables)


def test_a_patch_that_pins_a_secret_is_refused_by_name(cluster):
    token = bundle_of(cluster)["secrets"]["bootstraptoken"]
    patch = cluster.project.write("group_patches/all/pin.yaml", f"cluster: {{token: {token}}}")
    try:
        assert "pin.yaml: cluster.token: it would not follow the new bundle" in refusal(cluster, "tokens")
    finally:
        patch.unlink()


def test_kubelets_are_not_sent_to_join_with_a_token_that_is_void(cluster):
    name = f"bootstrap-token-{bundle_of(cluster)['secrets']['bootstraptoken'][:6]}"
    usage = partial(cluster.lab.kubectl, "patch", "secret", name, "--namespace=kube-system", "--patch")
    usage('{"stringData": {"usage-bootstrap-authentication": "false"}}')
    try:
        wait_until(lambda: is_refused(cluster, "--token", bundle_of(cluster)["secrets"]["bootstraptoken"]), "its end")
        assert "refuses the bootstrap token. Add tokens" in refusal(cluster, "kubernetes_ca")
    finally:
        usage('{"stringData": {"usage-bootstrap-authentication": "true"}}')


def test_it_does_not_begin_while_a_member_could_be_locked_out(cluster):
    variables = cluster.project.drop_host("w1")
    try:
        assert "w1: the inventory lacks this member" in refusal(
            cluster, "talos_ca", talos_schedule_on_controlplanes=True
        )
    finally:
        cluster.project.add_host("talos_worker", "w1", **variables)
    cluster.lab.fault("down", "w1")
    try:
        assert "w1: the node: it would be locked out" in refusal(cluster, "talos_ca")
    finally:
        cluster.lab.fault("up", "w1")
        wait_until(lambda: cluster.rows()["w1"]["ready"], "w1")


def test_the_plan_names_restarts_reboots_gaps_and_what_is_left_out(cluster):
    before, files, warnings = writes(cluster), sorted(cluster.lab.cluster_dir.rglob("*")), []
    plan = rotate(cluster, "all", check_mode=True, warnings=warnings)
    assert (writes(cluster), sorted(cluster.lab.cluster_dir.rglob("*"))) == (before, files)
    assert set(plan["gaps"]) == {"kubernetes_ca", "aggregator_ca", "service_account"}
    assert (list(plan["skipped_secrets"]), plan["changed_hosts"]) == (["secretbox"], ["cp1", "w1"])
    assert any("secretbox: it is not rotated" in each for each in warnings)
    assert sum("reboots cp1" in step for step in plan["steps"]) == 4
    assert "restarts apid on cp1, w1" in plan["steps"][0]
    assert "restarting the control planes' static pods and the kubelets" in plan["steps"][1]


def test_a_rotation_that_pauses_keeps_other_jobs_out_and_ends_with_the_old_secrets_void(cluster, tmp_path, monkeypatch):
    lab, old, token = cluster.lab, bundle_of(cluster), rotating.add_secrets(cluster)
    talosconfig, kubeconfig = (rotating.copy_of(cluster, name, tmp_path) for name in ("talosconfig", "kubeconfig"))
    bearers = [
        ["--token", token],
        ["--token", old["secrets"]["bootstraptoken"]],
        rotating.certificate_options(kubeconfig),
    ]
    assert not any(is_refused(cluster, *each) for each in bearers)

    # As if the window closed just before the first reboot.
    monkeypatch.setattr(maintenance, "hold_on", lambda *_, **__: Hold("window", "talos_window_end", "it has passed"))
    assert not rotate(cluster, "all")["finished"]
    monkeypatch.undo()
    assert "issue" in journal_of(cluster)["rotate"]["finished"]
    before = writes(cluster)
    for module in ("talos_plan", "talos_lock", "talos_patch", "talos_render"):
        with pytest.raises(Refusal, match="a rotation of its secrets is unfinished"):
            cluster.module(module)
    with pytest.raises(Refusal, match="a rotation of other secrets is unfinished"):
        rotate(cluster, "talos_ca")
    (snapshot,) = (lab.cluster_dir / "out" / "snapshots").iterdir()
    with pytest.raises(Refusal, match="the nodes may trust either bundle"):
        cluster.module("talos_operation name=restore", talos_snapshot=str(snapshot), **rotating.REQUEST)
    (stored := lab.cluster_dir / "bundles").rename(tmp_path / "away")
    with pytest.raises(Refusal, match=r"lacks the bundles that it began with.*add -e talos_allow=lost_bundle"):
        rotate(cluster, "all")
    (tmp_path / "away").rename(stored)
    assert any("talos.rotate -e talos_confirm=lab" in each for each in cluster.module("talos_info")["ailments"])
    assert writes(cluster) == before
    assert not talos_error(cluster, lab.cluster_dir / "out" / "talosconfig", "w1")

    run = cluster.project.run("rotate", "-vvv", talos_rotate="all", **rotating.REQUEST)
    run.says("secretbox: it is not rotated", "The old etcd client certificate is refused", "reads all")
    new, (retired,) = bundle_of(cluster), stored.glob("until-*")
    assert rotating.values(old) & rotating.values(new) == {old["secrets"]["secretboxencryptionsecret"]}
    assert not [value for value in rotating.values(old) | rotating.values(new) if value in run.output]
    assert (bundle_of(cluster, retired), [each.name for each in retired.iterdir()]) == (old, ["secrets.yaml"])
    assert all(is_refused(cluster, *each) for each in bearers)
    assert not is_refused(cluster, "--token", rotating.secret_value(cluster, "robot", "token"))
    assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
    for host in ("cp1", "w1"):
        assert talos_error(cluster, talosconfig, host)
        assert not talos_error(cluster, lab.cluster_dir / "out" / "talosconfig", host)
    assert not is_refused(cluster, *rotating.certificate_options(rotating.copy_of(cluster, "kubeconfig", tmp_path)))
    published = lab.get("configmap", "extension-apiserver-authentication", "kube-system")["data"]
    assert [published[f"{kind}client-ca-file"].count("BEGIN") for kind in ("", "requestheader-")] == [1, 1]
    assert_settled(cluster)

    first, last = sorted((lab.cluster_dir / "out" / "snapshots").iterdir())
    with pytest.raises(Refusal, match=f"needs the bundle {retired}/secrets.yaml"):
        cluster.module("talos_operation name=restore", talos_snapshot=str(first), check_mode=True, **rotating.REQUEST)
    assert cluster.module(
        "talos_operation name=restore", talos_snapshot=str(last), check_mode=True, **rotating.REQUEST
    )["wiped"]
