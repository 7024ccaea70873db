"""Registering disks: w1 through the API, w2 through its config, and w3 only after it was installed."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.modules import longhorn_disk_register
from support.in_process import open_context, run_module
from support.lab import Lab, wait_until
from support.storage_site import LONGHORN, Site

LABEL = "node.longhorn.io/create-default-disk"
ANNOTATION = "node.longhorn.io/default-disks-config"
MOUNT_POINT = "/var/mnt/longhorn"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("disks"), controlplanes=1, workers=3) as lab:
        site = Site(lab)
        site.project.set(talos_gitops="none")
        site.project.set("w1", talos_storage_tags=["ssd", "fast"], talos_storage_reserved="10GiB")
        site.project.set("w2", talos_storage_register="config", talos_storage_node_tags=["rack-1"])
        site.project.set("w3", talos_storage_preset="")
        site.project.run("site")
        yield site


def register(site, host, options=None, **keywords):
    return run_module(site.lab.directory, "longhorn_disk_register", host, options, **keywords)


def register_with_warnings(site, host, **variables):
    context = open_context(site.lab.directory, host, **variables)
    try:
        result = longhorn_disk_register.run({"nodes": None, "allow_waiting": False}, context)
    finally:
        context.close()
    return result["disks"][host], " ".join(context.controller.warnings)


def metadata(site, host):
    return site.lab.get("node", host)["metadata"]


def longhorn_spec(site, host):
    return site.lab.get("nodes.longhorn.io", host, LONGHORN)["spec"]


def test_site_registers_the_disks_before_longhorn_exists(site):
    assert [metadata(site, host)["labels"].get(LABEL) for host in ("w1", "w2", "w3")] == ["config", "config", None]
    assert json.loads(metadata(site, "w1")["annotations"][ANNOTATION]) == [
        {"path": MOUNT_POINT, "allowScheduling": True, "storageReserved": 10 * 2**30, "tags": ["fast", "ssd"]}
    ]
    assert LABEL in metadata(site, "w2")["annotations"]["talos.dev/owned-labels"]
    result = register(site, "cp1", {"nodes": ["w1", "w2", "w3"]})
    assert (result["changed"], result["disks"]) == (False, {"w1": "registered", "w2": "registered", "w3": "skipped"})


def test_a_running_node_without_the_extensions_waits_for_the_upgrade(site):
    site.project.set("w3", talos_storage_preset=None)
    site.project.run("site").says("w3: the Longhorn disk: it is not registered", "bronze.talos.upgrade")
    with pytest.raises(Refusal, match=r"siderolabs/iscsi-tools and siderolabs/util-linux-tools\. Run .*upgrade`"):
        register(site, "w3")
    assert LABEL not in metadata(site, "w3")["labels"]


def test_a_volume_that_is_not_mounted_is_not_registered(site):
    site.lab.kubectl("label", "node", "w1", f"{LABEL}-")
    site.lab.fault("unmounted", "w1")
    with pytest.raises(Refusal, match=r"w1: /var/mnt/longhorn: it is not mounted .*talos\.site"):
        register(site, "w1", {"allow_waiting": True})
    site.lab.fault("clear", "w1")
    assert register(site, "w1", check_mode=True)["changed"]
    assert LABEL not in metadata(site, "w1")["labels"]
    assert LABEL in register(site, "w1")["diff"]["prepared"]
    assert metadata(site, "w1")["labels"][LABEL] == "config"


def test_another_machine_at_the_address_does_not_vouch_for_the_node(site):
    site.project.set("w1", ansible_host=site.lab.address("w2"))
    site.project.set("w2", ansible_host=site.lab.address("w1"))
    try:
        with pytest.raises(Refusal, match="is w2, not w1"):
            register(site, "w1", {"tags": ["other"]})
    finally:
        for host in ("w1", "w2"):
            site.project.set(host, ansible_host=site.lab.address(host))


def test_an_annotation_that_longhorn_would_ignore_is_reported(site):
    site.lab.kube("longhorn-install", "create-default-disk-labeled-nodes=false")
    state, warning = register_with_warnings(site, "w1")
    assert state == "ignored"
    assert "create-default-disk-labeled-nodes is off" in warning

    site.lab.kube("longhorn-install", "create-default-disk-labeled-nodes=true")
    state, warning = register_with_warnings(site, "w1")
    assert state == "ignored"
    assert "since the node has other disks already (/var/lib/longhorn)" in warning


def test_longhorn_takes_the_disks_with_their_tags_and_reserved_space(site):
    def patch_disk(host, name, disk):
        patch = json.dumps({"spec": {"disks": {name: disk}}})
        arguments = ("patch", "nodes.longhorn.io", host, "-n", LONGHORN, "--type=merge", "--patch", patch)
        wait_until(lambda: site.lab.kubectl(*arguments, check=False), "the webhook")

    for host in ("w1", "w2"):
        (name,) = longhorn_spec(site, host)["disks"]
        patch_disk(host, name, {"allowScheduling": False})
        patch_disk(host, name, None)
    assert register(site, "cp1", {"nodes": ["w1", "w2"]})["disks"] == {"w1": "ready", "w2": "ready"}
    (disk,) = longhorn_spec(site, "w1")["disks"].values()
    assert (disk["path"], disk["tags"], disk["storageReserved"]) == (MOUNT_POINT, ["fast", "ssd"], 10 * 2**30)
    assert longhorn_spec(site, "w2")["tags"] == ["rack-1"]
    assert register_with_warnings(site, "w1") == ("ready", "")
    assert "reads the annotation only once" in register_with_warnings(site, "w1", talos_storage_tags="new")[1]


def test_a_disk_that_is_not_ready_fails_with_the_reason_of_longhorn(site):
    def is_noticed():
        return "NoDiskInfo" in json.dumps(site.lab.get("nodes.longhorn.io", "w1", LONGHORN)["status"])

    site.lab.fault("disk-not-ready", "w1")
    wait_until(is_noticed, "Longhorn to notice")
    with pytest.raises(DeadlineExpired, match=r"w1: NoDiskInfo: .*input/output error"):
        register(site, "w1", talos_wait_timeout=1)
