"""The health check of a reader whose rights are not those that `credentials` grants today."""

import json
import shutil

import pytest

from support.lab import Lab
from support.project import Project

ROLE = "bronze-talos:reader"


@pytest.mark.extended
def test_a_reader_passes_without_the_leases_and_fails_without_the_nodes(tmp_path):
    with Lab(tmp_path / "lab", controlplanes=1, workers=1, in_memory=False) as lab:
        Project(lab.directory).run("site")
        Project(lab.directory).run("credentials", talos_credentials_talosconfig=True)
        reader, job = lab.cluster_dir / "out/credentials/reader", Project(tmp_path / "job")
        job.cluster_dir.mkdir(parents=True)
        shutil.copy(lab.inventory, job.inventory)
        job.set(talos_talosconfig=str(reader / "talosconfig"), talos_kubeconfig=str(reader / "kubeconfig"))

        def withdraw(resource):
            rules = [rule for rule in lab.get("clusterrole", ROLE)["rules"] if resource not in rule["resources"]]
            lab.kubectl("patch", "clusterrole", ROLE, "--type=merge", "--patch", json.dumps({"rules": rules}))

        withdraw("leases")
        run = job.run("status", talos_fail_on_unhealthy=True)
        run.says("Whether a run is in progress is unknown", "is healthy, as far as it could be read.")
        assert "WARNING" not in run.output

        Project(lab.directory).run("evacuate", talos_nodes="w1", talos_allow="downtime")
        job.fail("status", talos_fail_on_unhealthy=True).says("out of service")

        withdraw("nodes")
        job.fail("status", talos_fail_on_unhealthy=True).says("may not read the Nodes")
