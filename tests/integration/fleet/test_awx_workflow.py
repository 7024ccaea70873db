"""What configure-fleet.yml gives the awx.awx modules. No AWX server is involved."""

import pytest

from support.awx import configure, recording_playbook
from support.project import Project

pytestmark = pytest.mark.extended

PLAYBOOK = "configure-fleet.yml"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, in_process=True)


def test_each_job_follows_the_success_of_the_one_before_and_is_told_its_cluster(project):
    objects = configure(project, PLAYBOOK, clusters="dev, staging,prod")
    nodes = objects["workflow_job_template"]["fleet upgrade"]["workflow_nodes"]
    assert [(each["identifier"], each["extra_data"], each["related"]) for each in nodes] == [
        ("dev", {}, {"success_nodes": [{"identifier": "staging"}]}),
        ("staging", {"talos_after_cluster": "dev"}, {"success_nodes": [{"identifier": "prod"}]}),
        ("prod", {"talos_after_cluster": "staging"}, {"success_nodes": []}),
    ]
    assert objects["schedule"]["nightly fleet upgrade"]["enabled"] is False


def test_it_runs_unattended_only_if_a_time_is_given(project):
    (schedule,) = configure(project, PLAYBOOK, nightly_utc="0130")["schedule"].values()
    assert (schedule["enabled"], schedule["rrule"][:24]) == (True, "DTSTART:20260101T013000Z")
    project.fail(recording_playbook(project, PLAYBOOK), nightly_utc=130).says("four digits in quotes")
    project.fail(recording_playbook(project, PLAYBOOK), clusters=["prod", "prod"]).says("name each cluster once")
