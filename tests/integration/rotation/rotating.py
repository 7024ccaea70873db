"""What the tests of a rotation share. They try credentials with the real clients, not with the collection's."""

import json
from base64 import b64decode
from contextlib import contextmanager
from unittest import mock

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.progress import Rotation
from support.lab import wait_until

REQUEST = {"talos_confirm": "lab", "talos_allow": "downtime"}
KUBELET_PKI = "/var/lib/kubelet/pki"
# What `downtime` consents to where a node holds only one key.
GAPS = ("tokens-invalidated", "api-servers-disagree")


def bundle_of(cluster, folder=""):
    return yaml.safe_load((cluster.lab.cluster_dir / folder / "secrets.yaml").read_text())


def values(data):
    return {each for child in data.values() for each in values(child)} if isinstance(data, dict) else {data}


def rotate(cluster, secrets, **variables):
    return cluster.module("talos_operation name=rotate", talos_rotate=secrets, **{**REQUEST, **variables})


class Interrupted(BaseException):
    """Stands for Ctrl-C."""


@contextmanager
def calling_after(step, action):
    """Calls `action` each time that a rotation in this process has finished that step."""
    finish = Rotation.finish

    def finish_and_act(rotation, pass_):
        finish(rotation, pass_)
        if pass_.name == step:
            action()

    with mock.patch.object(Rotation, "finish", finish_and_act):
        yield


def interrupt():
    raise Interrupted


def rotate_until(cluster, step, secrets, **variables):
    with calling_after(step, interrupt), pytest.raises(Interrupted):
        rotate(cluster, secrets, **variables)


def writes(cluster):
    return int(cluster.lab.command("writes"))


def journal_of(cluster):
    return json.loads(cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"].get("journal", "{}"))


def copy_of(cluster, name, folder):
    (path := folder / name).write_bytes((cluster.lab.cluster_dir / "out" / name).read_bytes())
    return path


def talos_error(cluster, talosconfig, host):
    """Empty if it gets in."""
    address = cluster.lab.address(host)
    done = cluster.lab.talosctl("--talosconfig", talosconfig, "-e", address, "-n", address, "get", "version")
    return done.stderr if done.returncode else ""


def kubernetes_error(cluster, *options):
    return cluster.lab.api_error(*options)


def is_refused(cluster, *options):
    error = kubernetes_error(cluster, *options)
    assert not error or "must be logged in" in error, error
    return bool(error)


def certificate_options(kubeconfig):
    user, options = yaml.safe_load(kubeconfig.read_text())["users"][0]["user"], []
    for part in ("client-certificate", "client-key"):
        (path := kubeconfig.with_name(part)).write_bytes(b64decode(user[f"{part}-data"]))
        options.append(f"--{part}={path}")
    return options


def add_secrets(cluster):
    """A password, and a token of the kind that never expires, which is given back."""
    token = {"name": "robot", "annotations": {"kubernetes.io/service-account.name": "default"}}
    secrets = [
        {"metadata": {"name": "treasure"}, "stringData": {"password": "walnut"}, "immutable": True},
        {"metadata": token, "type": "kubernetes.io/service-account-token"},
    ]
    manifest = yaml.safe_dump_all({"apiVersion": "v1", "kind": "Secret", **each} for each in secrets)
    cluster.lab.kubectl("create", "--filename=-", stdin=manifest)
    return wait_until(lambda: secret_value(cluster, "robot", "token"), "the token")


def secret_value(cluster, name, key):
    return b64decode(cluster.lab.get("secret", name, "default").get("data", {}).get(key, "")).decode()


def assert_settled(cluster):
    assert cluster.lab.audit() == []
    assert not cluster.module("talos_plan")["differs"]
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert journal_of(cluster) == {}
    assert not cluster.is_locked()
    assert not (cluster.lab.cluster_dir / "bundles" / "rotating").exists()
