"""Longhorn's CSI attacher and provisioner, and the budgets that keep one of each while a volume is in use."""

from lab.kube.longhorn.store import ATTACHER, NAMESPACE, Store
from lab.kube.objects import Object, dig, new, workload

SIDECARS = (ATTACHER, "csi-provisioner")
_REPLICAS = 3


def deployment(name: str) -> Object:
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}}
    preference = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": apart}]}
    pod = {"containers": [{"name": name, "image": f"longhornio/{name}"}], "affinity": {"podAntiAffinity": preference}}
    return workload("Deployment", name, NAMESPACE, {"app": name}, pod, replicas=_REPLICAS)


async def keep_budgets(store: Store) -> None:
    is_needed = any(dig(volume, "status", "state") != "detached" for volume in store.volumes)
    for name in SIDECARS:
        budget = store.budgets.get(name, NAMESPACE)
        if budget and not is_needed:
            await store.budgets.delete(budget)
        elif is_needed and not budget:
            rule = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
            await store.budgets.create(new("policy/v1", "PodDisruptionBudget", name, NAMESPACE, spec=rule))
