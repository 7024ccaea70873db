"""A control plane joins etcd as a learner, which refuses most calls until it is promoted."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration import discovery
from support.in_process import open_context, run_module
from support.lab import Lab
from support.project import Project
from support.rolling import BARE


def test_a_learner_is_named_as_one_and_is_waited_for(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, spare=1, no_storage=True) as lab:
        project, address = Project(lab.directory), lab.address("spare1")
        project.set(**BARE)
        project.run("site")
        project.add_host("talos_controlplane", "cp2", ansible_host=address)
        lab.fault("etcd-learner", "spare1")

        project.fail("site", talos_wait_timeout=30).says("the etcd member of cp2 is still a learner")

        with pytest.raises(Refusal, match="its etcd member is still a learner"):
            discovery._etcd_members(open_context(lab.directory).session, address)
        assert run_module(lab.directory, "talos_backup")["source"] == "cp1"
        lab.fault("clear", "spare1")
        project.run("site")
        assert lab.audit() == []
