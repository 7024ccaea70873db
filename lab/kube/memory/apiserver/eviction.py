"""The `eviction` subresource of a pod."""

from dataclasses import replace

from lab.kube.memory import errors
from lab.kube.memory.apiserver.call import Call
from lab.kube.memory.apiserver.registry import Registry
from lab.kube.memory.errors import StatusError
from lab.kube.memory.objects.kinds import BUDGET, POD
from lab.kube.memory.objects.selectors import selects
from lab.kube.memory.storage.store import Place
from lab.kube.objects import Object, is_finished, is_ready, is_terminating, name_of, now

_VIOLATION = "Cannot evict pod as it would violate the pod's disruption budget."


def evict(registry: Registry, place: Place, eviction: Object, call: Call) -> None:
    pod, options = registry.get(POD, place).obj, eviction.get("deleteOptions") or {}
    call = replace(call, subresource="", dry_run=call.dry_run or bool(options.get("dryRun")))
    if not (is_finished(pod) or is_terminating(pod) or pod["status"]["phase"] == "Pending"):
        budgets = [each for each in registry.store.find(BUDGET, place[0]) if selects(each["spec"].get("selector"), pod)]
        if len(budgets) > 1:
            cause = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
            raise StatusError(500, "", cause)
        if budgets and not _is_free_to_go(pod, budgets[0]):
            _spend(registry, budgets[0], pod, call)
    registry.delete(POD, place, options, call)


def _is_free_to_go(pod: Object, budget: Object) -> bool:
    """A pod that is not ready costs the budget nothing, as long as the budget is met without it."""
    if is_ready(pod):
        return False
    if budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
        return True
    return bool(budget["status"]["currentHealthy"] >= budget["status"]["desiredHealthy"] > 0)


def _spend(registry: Registry, budget: Object, pod: Object, call: Call) -> None:
    status, name = budget["status"], name_of(budget)
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        raise _refusal(f"The disruption budget {name} is still being processed by the server.")
    if status["disruptionsAllowed"] < 0:
        raise errors.forbidden("poddisruptionbudget.policy", name, "pdb disruptions allowed is negative")
    if status["disruptionsAllowed"] == 0:
        needs = f"needs {status['desiredHealthy']} healthy pods and has {status['currentHealthy']} currently"
        raise _refusal(f"The disruption budget {name} {needs}")
    disrupted = {**status.get("disruptedPods", {}), name_of(pod): now()}
    status = {**status, "disruptionsAllowed": status["disruptionsAllowed"] - 1, "disruptedPods": disrupted}
    registry.update(BUDGET, {**budget, "status": status}, Call(subresource="status", dry_run=call.dry_run))


def _refusal(cause: str) -> StatusError:
    details = {"causes": [{"reason": "DisruptionBudget", "message": cause}]}
    return StatusError(429, "TooManyRequests", _VIOLATION, details)
