from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import snapshot_contents as keys
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.etcd_database import Entry
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_contents import (
    SnapshotContents,
    mismatches,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.argocd.preset import ArgoCd
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import Cilium

SETTINGS = SimpleNamespace(config_contract="v1.12", cni="cilium", kubernetes_version=Version.parse("v1.34.3"))
AGENT = "/registry/daemonsets/kube-system/cilium"
RECORD = {"format": "1", "contract": "v1.12", "cni": "cilium", "kubeProxy": "replaced"}


def blob(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def config_map(data):
    pairs = (blob(2, blob(1, key.encode()) + blob(2, value.encode())) for key, value in data.items())
    return b"k8s\0" + blob(2, b"".join(pairs))


def contents(values):
    values = {keys.AUTHORITIES: config_map({"client-ca-file": "OLD\nOURS\n"}), **values}
    return SnapshotContents({key: Entry(value, 1) for key, value in values.items()})


@pytest.mark.parametrize(
    ("values", "inline"),
    [
        ({keys.RECORD: config_map({**RECORD, "handover": "started"}), AGENT: ArgoCd.tracking_keys[0].encode()}, True),
        ({keys.RECORD: config_map({**RECORD, "handover": "adopted"})}, False),
        ({AGENT: ArgoCd.tracking_keys[0].encode()}, False),
        ({AGENT: b"cilium:v1.20.0"}, True),
        ({keys.AUTHORITIES: b"k8s:enc:secretbox:v1:key1:..."}, False),
    ],
)
def test_the_cni_is_inline_only_while_argocd_is_known_not_to_own_it(values, inline):
    assert contents(values).talos_owns(Cilium.agent, ArgoCd.tracking_keys[0]) == inline


def test_all_that_the_inventory_contradicts_is_named():
    found = contents(
        {
            keys.RECORD: config_map({**RECORD, "contract": "v1.11", "cni": "flannel"}),
            f"{keys.API_SERVERS}cp1": b"kube-apiserver:v1.34.3*",
            f"{keys.API_SERVERS}cp2": b"kube-apiserver:v1.35.0*",
        }
    )
    subjects = [problem.subject for problem in mismatches(found, SETTINGS, b"OURS\n")]
    assert subjects == ["talos_config_contract", "talos_cni", "talos_kubernetes_version"]


def test_a_snapshot_without_a_record_fits_if_its_authority_does():
    assert list(mismatches(contents({}), SETTINGS, b"OURS\n")) == []
    assert [problem.subject for problem in mismatches(contents({}), SETTINGS, b"THEIRS\n")] == ["talos_snapshot"]
