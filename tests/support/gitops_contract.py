"""What every GitOps preset must do, on a cluster whose CNI it has taken over."""

import json
from contextlib import closing

from ansible_collections.bronze.talos.plugins.module_utils._contracts.gitops import Ensured
from ansible_collections.bronze.talos.plugins.module_utils._contracts.release import PassedSource
from support.in_process import open_context
from support.preset_inputs import SOURCE


def assert_gitops_contract(lab, marks_of_git):
    def gitops_release(context, revision):
        source = {**SOURCE, "repoURL": context.session.settings.cilium_repo, "targetRevision": revision}
        return context.session.gitops.gitops_release(PassedSource("sample", "default", source))

    with closing(open_context(lab.directory, check_mode=True)) as context:
        gitops = context.session.gitops
        assert (len(gitops.controllers()), gitops.scheduling_blocker(), list(gitops.readiness_blockers())) == (
            1,
            None,
            [],
        )
        assert gitops.owns(lab.get("daemonset", "cilium", "kube-system"))
        assert not gitops.owns(lab.get("deployment", "coredns", "kube-system"))
        assert not gitops.owns(None)
        assert gitops_release(context, "1.0.0").ensure() is Ensured.CREATED
        assert not gitops_release(context, "1.0.0").exists
    with closing(open_context(lab.directory)) as context:
        outcomes = [gitops_release(context, revision).ensure() for revision in ("1.0.0", "1.0.0", "2.0.0")]
        assert outcomes == [Ensured.CREATED, Ensured.UNCHANGED, Ensured.UPDATED]
        assert list(gitops_release(context, "2.0.0").warnings()) == []
        for committed in gitops_release(context, "2.0.0").documents():
            committed["metadata"] |= marks_of_git
            lab.kubectl("apply", "--filename=-", stdin=json.dumps(committed))

        newer = gitops_release(context, "3.0.0")
        assert (newer.is_external, newer.ensure()) == (True, Ensured.AWAITS_COMMIT)
        assert (len(newer.differences()), gitops_release(context, "2.0.0").differences()) == (1, [])
