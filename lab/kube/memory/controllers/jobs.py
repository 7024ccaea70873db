"""The Job controller, and the one that deletes finished Jobs. The lab's kubelets let every Job's pod succeed."""

from lab.kube.memory.controllers.manager import Manager, age, is_active, pod_from_template
from lab.kube.memory.objects.kinds import JOB, POD
from lab.kube.objects import Object, condition, is_terminating, now


class Jobs:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(JOB, self._reconcile, owned=POD)

    def _reconcile(self, job: Object) -> None:
        manager, spec, previous = self._manager, job["spec"], job["status"]
        if is_terminating(job) or spec["suspend"]:
            return
        if "completionTime" in previous:
            self._expire(job)
            return
        pods = manager.owned(job, POD)
        active = sum(map(is_active, pods))
        succeeded = sum(pod["status"]["phase"] == "Succeeded" for pod in pods)
        missing = spec.get("completions", 1) - succeeded
        status: Object = {"startTime": previous.get("startTime") or now()}
        if missing <= 0:
            kinds = "SuccessCriteriaMet", "Complete"
            status["conditions"] = [condition(previous, kind, True, "CompletionsReached") for kind in kinds]
            status["completionTime"] = now()
        manager.set_status(JOB, job, status, active=active, succeeded=succeeded)
        for _ in range(min(spec["parallelism"], missing) - active):
            manager.create(POD, pod_from_template(job, {}))

    def _expire(self, job: Object) -> None:
        if "ttlSecondsAfterFinished" not in job["spec"]:
            return
        if (left := job["spec"]["ttlSecondsAfterFinished"] - age(job["status"]["completionTime"])) > 0:
            self._manager.add_later(self._reconcile, JOB, job, left)
        else:
            self._manager.delete(JOB, job)
