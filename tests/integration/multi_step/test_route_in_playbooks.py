"""A route in a fleet, after a failure, and with a chart that the collection only exports."""

import json
import re

import pytest
import yaml

from support.fleet import running_fleet
from support.hooks import failing_on, write_hooks
from support.interruptions.clusters import SINGLE_NODE
from support.routes import FOLLOW, NEW, OLD, steps_begun, versions

pytestmark = pytest.mark.extended


def test_a_failure_ends_the_route_and_later_plays_see_the_inventory_again(tmp_path):
    with OLD.built(tmp_path) as cluster:
        cluster.lab.expect("quorum-lost")
        cluster.project.set(**NEW, **FOLLOW)
        finish = tmp_path / "finish.yml"
        finish.write_text(yaml.safe_dump([{"bronze.talos.talos_plan": {}}]))
        hooks = write_hooks(cluster.project, before=[failing_on("w1")])
        run = cluster.project.fail("upgrade", **hooks, talos_finish_tasks=str(finish))
        assert steps_begun(run) == ["Talos v1.11.6 to v1.12.6"]
        run.says("Kubernetes v1.33.4 to v1.35.2")
        assert versions(cluster) == {("v1.12.6", "v1.33.4"), ("v1.11.6", "v1.33.4")}

        # Extra variables win over everything else in Ansible, but not over a step's versions.
        assert len(steps_begun(cluster.project.run("upgrade", **NEW))) == 3
        assert versions(cluster) == {("v1.12.6", "v1.35.2")}
        assert not cluster.project.run("upgrade").changed
        assert cluster.lab.audit() == []


def test_every_route_of_a_fleet_is_checked_before_the_first_begins(tmp_path):
    with running_fleet(tmp_path, workers=0, talos_version="v1.11.6") as fleet:
        project = fleet.project
        for cluster, host in ((fleet.staging, "staging-cp1"), (fleet.prod, "prod-cp1")):
            cluster.lab.expect("quorum-lost")
            project.set(host, **NEW, **FOLLOW)
        removed_flag = {"machine": {"kubelet": {"extraArgs": {"pod-infra-container-image": "pause"}}}}
        project.set("prod-cp1", talos_patches=[removed_flag])
        project.fail("upgrade").says("prod-cp1: step 2 of the route")
        assert fleet.staging.new_writes() == []

        project.set("prod-cp1", talos_patches=None)
        run = project.run("upgrade")
        order = re.findall(r"\[(\w+)\] Step (\d) of 2", run.output)
        assert order == [("staging", "1"), ("staging", "2"), ("prod", "1"), ("prod", "2")]
        for cluster in (fleet.staging, fleet.prod):
            assert [each["status"]["nodeInfo"]["kubeletVersion"] for each in cluster.lab.get("nodes")] == ["v1.35.2"]
            assert cluster.lab.audit() == []


def test_an_exported_chart_is_written_in_the_version_of_its_next_step(tmp_path):
    shape = SINGLE_NODE.but(talos_gitops_repo="https://git.example/cluster.git", talos_gitops_root=False)
    with shape.built(tmp_path) as cluster:

        def install_longhorn(version):
            image = {"name": "longhorn-manager", "image": f"longhornio/longhorn-manager:v{version}"}
            patch = json.dumps({"spec": {"template": {"spec": {"containers": [image]}}}})
            cluster.lab.kubectl("patch", "daemonset", "longhorn-manager", "-n", "longhorn-system", "--patch", patch)

        install_longhorn("1.10.2")
        cluster.lab.sleep(60)
        cluster.project.set(talos_longhorn_version="1.12.1", **FOLLOW)
        exported = cluster.lab.cluster_dir / "gitops" / "longhorn.yaml"
        for version in ("1.11.3", "1.12.1"):
            cluster.project.run("upgrade").says(f"has written {version} to {exported}")
            assert version in exported.read_text()
            install_longhorn(version)
        assert "the route stops here" not in cluster.project.run("upgrade").text
