"""What every GitOps preset must do, on a cluster whose CNI it has taken over."""

import json
from contextlib import closing

from ansible_collections.bronze.talos.plugins.module_utils._contracts.gitops import Ensured
from ansible_collections.bronze.talos.plugins.module_utils._contracts.release import PassedSource
from support.in_process import open_context
from support.preset_inputs import SOURCE


def assert_gitops_contract(lab, marks_of_git):
    def delivery(context, revision):
        source = {**SOURCE, "repoURL": context.session.settings.cilium_repo, "targetRevision": revision}
        return context.session.gitops.delivery(PassedSource("sample", "default", source))

    with closing(open_context(lab.directory, check_mode=True)) as context:
        gitops = context.session.gitops
        assert (len(gitops.controllers()), gitops.lack_of_room(), list(gitops.readiness_blockers())) == (1, None, [])
        assert gitops.owns(lab.get("daemonset", "cilium", "kube-system"))
        assert not gitops.owns(lab.get("deployment", "coredns", "kube-system"))
        assert not gitops.owns(None)
        assert delivery(context, "1.0.0").ensure() is Ensured.CREATED
        assert not delivery(context, "1.0.0").exists
    with closing(open_context(lab.directory)) as context:
        outcomes = [delivery(context, revision).ensure() for revision in ("1.0.0", "1.0.0", "2.0.0")]
        assert outcomes == [Ensured.CREATED, Ensured.UNCHANGED, Ensured.UPDATED]
        assert list(delivery(context, "2.0.0").hazards()) == []
        for committed in delivery(context, "2.0.0").documents():
            committed["metadata"] |= marks_of_git
            lab.kubectl("apply", "--filename=-", stdin=json.dumps(committed))

        newer = delivery(context, "3.0.0")
        assert (newer.is_foreign, newer.ensure()) == (True, Ensured.AWAITS_COMMIT)
        assert (len(newer.differences()), delivery(context, "2.0.0").differences()) == (1, [])
