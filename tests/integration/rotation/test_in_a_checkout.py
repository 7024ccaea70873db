"""A cluster whose whole project is committed, and whose user runs Git at the worst moments of a rotation."""

import signal
from base64 import b64decode

import pytest
import yaml
from integration.rotation.rotating import REQUEST, talos_error, values

from support.lab import Lab
from support.repository.git import Checkout
from support.repository.sops import SopsKey
from support.rolling import Rolling

pytestmark = pytest.mark.extended

SWITCHED = "issue: cp1"


def secrets_of(bundle):
    """Each as the bundle spells it, and the body of each private key as a PEM file would."""
    keys = (b64decode(pair["key"]).decode().splitlines()[1] for pair in bundle["certs"].values())
    return {*values(bundle), *keys} - {pair.get("crt") for pair in bundle["certs"].values()}


def rotate_until(cluster, words, then):
    with cluster.started("rotate", talos_rotate="talos_ca,discovery", **REQUEST) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if words in line:
                then(process)
    return process.wait(), "".join(lines)


@pytest.mark.parametrize("encryption", ["sops", False])
def test_the_cluster_stays_reachable_and_no_secret_enters_the_history(tmp_path, encryption):
    with Lab(tmp_path / "project", controlplanes=1, workers=1) as lab:
        cluster, key, checkout = Rolling(lab), SopsKey(lab.directory), Checkout.init(lab.directory)
        project, path = cluster.project, lab.cluster_dir / ("secrets.sops.yaml" if encryption else "secrets.yaml")
        project.environment |= key.environment
        project.set(talos_encrypt_secrets=encryption)

        def bundle():
            return yaml.safe_load(key.decrypt(path) if encryption else path.read_text())

        def throw_changes_away(_=None):
            checkout.git("restore", ".")
            checkout.git("clean", "-fd")

        project.run("site")
        checkout.commit_all()
        tracked, old = checkout.git("ls-files"), bundle()
        assert "clusters/lab/gitops/" in tracked
        assert (path.name in tracked) is bool(encryption)
        old_talosconfig = tmp_path / "talosconfig"
        old_talosconfig.write_text((lab.cluster_dir / "out" / "talosconfig").read_text())

        code, output = rotate_until(cluster, SWITCHED, lambda process: process.kill())
        assert code == -signal.SIGKILL, output
        new = bundle()
        throw_changes_away()
        assert (bundle() == old) is bool(encryption)

        code, output = rotate_until(cluster, "drop: w1", throw_changes_away)
        assert code == 0, output
        assert "drop: w1" in output
        assert bundle() == new != old
        checkout.commit_all()

        assert not project.run("site").changed
        for host in ("cp1", "w1"):
            assert talos_error(cluster, old_talosconfig, host)
            assert not talos_error(cluster, lab.cluster_dir / "out" / "talosconfig", host)
        if encryption:
            fresh = checkout.clone(tmp_path / "clone").directory / "clusters" / "lab"
            project.run("plan", talos_cluster_dir=str(fresh), talos_fail_on_drift=True)
        history = checkout.every_object()
        assert "talos_cluster_name" in history
        assert [secret for secret in secrets_of(old) | secrets_of(new) if secret in history] == []
        assert lab.audit() == []
