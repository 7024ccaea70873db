"""A route through versions of Rook and Longhorn, each of which goes on upgrading after its old pods have gone."""

import json

import pytest

from lab.kube.operators.rook_charts import read_release
from support.interruptions.clusters import SINGLE_NODE
from support.rolling import BARE, running_cluster
from support.routes import FOLLOW

pytestmark = pytest.mark.extended

EXPORTS = {"talos_gitops_repo": "https://git.example/cluster.git", "talos_gitops_root": False}


def test_rook_moves_with_all_its_files_and_only_once_its_daemons_have_followed(tmp_path):
    with running_cluster(tmp_path, BARE | EXPORTS, controlplanes=1, storage="rook-ceph") as cluster:
        lab, project, export = cluster.lab, cluster.project, cluster.lab.cluster_dir / "gitops"
        cluster.module("gitops step=export", options={"offline": True}, talos_rook_version="1.19.4")
        lab.kube("rook-install", "from", export)
        project.set(talos_rook_version="1.20.6", **FOLLOW)
        project.run("upgrade").says(f"of Rook 1.19.10 to rook-ceph.yaml, rook-ceph-cluster.yaml in {export}.")
        project.fail("site").says("Or follow the route")
        assert read_release(export)[0] == "1.19.10"

        lab.kube("rook-install", "from", export)
        lagging = json.dumps({"metadata": {"labels": {"rook-version": "v1.19.4"}}})
        lab.kubectl("patch", "deployment", "rook-ceph-osd-2", "-n", "rook-ceph", "--type=merge", "--patch", lagging)
        project.fail("upgrade", talos_wait_timeout=30).says("Rook 1.19.10 to roll out", "is still at 1.19.4")
        assert read_release(export)[0] == "1.19.10"

        lab.kube("rook-install", "from", export)
        project.run("upgrade").says("of Rook 1.20.6 to rook-ceph.yaml, ceph-csi-drivers.yaml, rook-ceph-cluster.yaml")
        lab.kube("rook-install", "from", export)
        assert not project.run("upgrade").changed


def test_the_route_waits_until_longhorn_has_upgraded_its_data(tmp_path):
    with SINGLE_NODE.but(**EXPORTS).built(tmp_path) as cluster:
        lab, setting = cluster.lab, tmp_path / "setting.json"
        image = {"name": "longhorn-manager", "image": "longhornio/longhorn-manager:v1.11.3"}
        patch = json.dumps({"spec": {"template": {"spec": {"containers": [image]}}}})
        lab.kubectl("patch", "daemonset", "longhorn-manager", "-n", "longhorn-system", "--patch", patch)
        lab.sleep(60)

        def set_data_version(version):
            metadata = {"name": "current-longhorn-version", "namespace": "longhorn-system"}
            head = {"apiVersion": "longhorn.io/v1beta2", "kind": "Setting", "metadata": metadata}
            setting.write_text(json.dumps({**head, "value": version}))
            lab.kubectl("apply", "--server-side", "-f", str(setting))

        cluster.project.set(talos_longhorn_version="1.12.1", talos_wait_timeout=30, **FOLLOW)
        set_data_version("v1.10.2")
        cluster.project.fail("upgrade").says("Longhorn 1.11.3 to roll out", "is still at 1.10.2")
        set_data_version("v1.11.3")
        cluster.project.run("upgrade").says("has written 1.12.1")
