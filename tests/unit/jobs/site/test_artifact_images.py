"""Finding images in objects, and those that Talos brings by itself."""

import subprocess

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.etcd import SHIPPED
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.images import images_in
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd.preset import _debug_image
from ansible_collections.bronze.talos.plugins.module_utils._talos.default_images import (
    by_part,
    default_images,
    nearest_known,
)
from lab import programs
from lab.kube.objects import new
from support.lab import BIN, needs_talosctl

DIGEST = f"sha256:{'a' * 64}"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"image": "busybox"}, ["docker.io/library/busybox:latest"]),
        ({"image": f"mirror:5000/a/b:v1@{DIGEST}"}, [f"mirror:5000/a/b:v1@{DIGEST}"]),
        ({"args": ["--engine-image", "team/engine:v1", "--peer", "team/peer:80"]}, ["docker.io/team/engine:v1"]),
        ({"args": ["--helper=quay.io/a/b:v1", "--url=https://example.com/a:b"]}, ["quay.io/a/b:v1"]),
        ({"env": [{"name": "CSI_IMAGE", "value": "team/csi:v2"}]}, ["docker.io/team/csi:v2"]),
        ({"data": {"attacher": "registry.k8s.io/csi/attacher:v4"}}, ["registry.k8s.io/csi/attacher:v4"]),
        ({"data": {"pod.yaml": "containers:\n- image: busybox:1\n"}}, ["docker.io/library/busybox:1"]),
        ({"data": {"values": "image: quay.io/a/b\ntag: v1\n"}}, []),
        ({"args": ["dns.kube-system.svc:53", "10.0.0.0/8:80", "/var/run/a:b", "cilium.io/v2"]}, []),
        ({"kind": "Secret", "image": "a"}, []),
    ],
)
def test_images_are_found_wherever_an_operator_is_told_of_them(content, expected):
    assert sorted(images_in([content])) == expected


def test_linkerds_debug_sidecar_is_joined_from_its_values():
    values = "linkerdVersion: edge-1\ndebugContainer: {image: {name: cr.example/debug, version: ''}}"
    config = new("v1", "ConfigMap", "linkerd-config", data={"values": values})
    assert list(_debug_image([config])) == ["cr.example/debug:edge-1"]


@pytest.mark.parametrize("minor", [12, *(pytest.param(each, marks=needs_talosctl(each)) for each in (13, 14))])
def test_the_table_agrees_with_the_real_talosctl(minor):
    def output(*arguments):
        client = BIN / "talosctl" if minor == 12 else programs.own_talosctl(minor)
        return subprocess.run([client, *arguments], capture_output=True, text=True, check=True).stdout.split()

    version = Version.parse(output("version", "--client", "--short")[-1])
    if nearest_known(version) != version:
        pytest.skip(f"the table does not cover {version}")
    assert default_images(version) == by_part(output("image", "k8s-bundle"))


def test_the_table_agrees_with_that_of_etcds_versions():
    for talos, etcd in SHIPPED.items():
        assert default_images(nearest_known(talos))["etcd"].endswith(etcd.bare)


@pytest.mark.parametrize(("talos", "known"), [("1.12.3", "1.12.3"), ("1.12.40", "1.12.11"), ("1.15.0", "1.14.0-rc.1")])
def test_a_release_beyond_the_table_is_told_from_one_in_it(talos, known):
    assert nearest_known(Version.parse(talos)) == Version.parse(known)
