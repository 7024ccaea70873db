from pathlib import Path

import pytest

from conformance import environment, inventory, options, preflight
from conformance.errors import Failure
from conformance.folder import RunFolder

HOST = {
    "name": "cp1",
    "is_controlplane": True,
    "address": "192.0.2.11",
    "maintenance_address": "",
    "talos": "1.13.9",
    "cluster": "spare",
    "endpoint": "https://192.0.2.10:6443",
    "kubernetes": "v1.34.3",
    "contract": "v1.13",
    "cluster_dir": "",
    "allow": "untested, downtime",
    "wait_seconds": 0,
    "collections_path": [],
}


def read(*hosts):
    return inventory.from_hosts(list(hosts), Path("/project/inventory.yml"), Path("/project"))


@pytest.mark.parametrize("confirm", ["", "yes", "cp1", "Spare", "spare,prod"])
def test_consent_must_name_the_cluster(confirm):
    preflight.require_consent(read(HOST), "spare")
    with pytest.raises(Failure, match=r"CONFIRM=spare$"):
        preflight.require_consent(read(HOST), confirm)


def test_consent_for_one_cluster_does_not_cover_a_second():
    with pytest.raises(Failure, match="has the clusters prod, spare"):
        read(HOST, HOST | {"name": "cp2", "cluster": "prod"})


def test_the_inventory_is_read_as_the_collection_reads_it():
    found = read(HOST)
    assert found.cluster_dir == Path("/project/clusters/spare")
    assert (found.allow, found.hosts[0].talos) == (["untested", "downtime"], "v1.13.9")


def test_the_copy_has_the_patches_and_none_of_the_secrets_and_no_links(tmp_path):
    source, shared, copy = tmp_path / "my cluster", tmp_path / "shared", tmp_path / "copy"
    kept = ["host_patches/out/secrets.yaml", "kept_defaults/v1.14/worker.yaml"]
    left = ["secrets.yaml", "secrets.sops.yaml", "linkerd-trust-anchor.pem", "bundles/a/secrets.yaml", "out/kubeconfig"]
    for path in [*(source / name for name in kept + left), shared / "all" / "vip.yaml"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    (source / "group_patches").symlink_to(shared)
    preflight.copy_cluster_folder(source, copy)
    files = sorted(str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file())
    assert files == ["group_patches/all/vip.yaml", *kept]
    assert not [path for path in copy.rglob("*") if path.is_symlink()]


def test_the_folder_of_an_earlier_run_is_refused(tmp_path):
    RunFolder(tmp_path).create()
    with pytest.raises(Failure, match="not an empty folder"):
        RunFolder(tmp_path).create()


def test_the_steps_keep_their_order_and_begin_with_site():
    assert options.parse({"STEPS": "kubernetes, patch"}).steps == ["site", "patch", "kubernetes", "destroy"]
    assert options.parse({"STEPS": "patch", "KEEP": "yes"}).steps == ["site", "patch"]
    assert options.parse({}).steps == options.STEPS


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"STEPS": "rebot"}, "there is no step rebot"),
        ({"STEPS": "restore"}, "restore needs the step backup"),
        ({"STEPS": "destroy", "KEEP": "1"}, "Leave one of them out"),
        ({"KEEP": "maybe"}, "neither yes nor no"),
        ({"KUBERNETES": "1.35"}, "not a version such as"),
        ({"INVENTORY": "absent.yml"}, "does not exist"),
        ({"COLLECTION": "/"}, "not a copy of bronze.talos"),
    ],
)
def test_a_wrong_option_is_named(variables, message):
    with pytest.raises(Failure, match=message):
        options.parse(variables)


def test_the_users_talosctl_comes_before_that_of_the_virtual_environment(tmp_path):
    variables = {"PATH": f"{environment.VENV_BIN}:{tmp_path}", environment.USER_PATH: str(tmp_path)}
    assert environment.users_talosctl(variables) == environment.VENV_BIN / "talosctl"
    (tmp_path / "talosctl").touch(0o755)
    assert environment.users_talosctl(variables) == tmp_path / "talosctl"
