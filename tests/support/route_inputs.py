"""A route's inputs, written briefly."""

from functools import partial

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._cluster.risks.judge import Facts, NodeFacts
from ansible_collections.bronze.talos.plugins.module_utils._cluster.route.inputs import (
    ChartComponent,
    KubernetesComponent,
    RouteInputs,
    TalosNode,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.route.releases import known_releases, releases_of
from ansible_collections.bronze.talos.plugins.module_utils._config.etcd_version import etcd_version
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

NO_FEATURES = dict.fromkeys(["old-gateway-api", "alpha-tls-routes", "proxylib-policies", "alpha-node-configs"], ())


def _versions(way):
    """`1.2.3>1.4.0` runs the first and wants the second. `1.2.3+1.3.0>...` is midway between two."""
    running, _, wanted = way.partition(">")
    several = [Version.parse(each) for each in running.split("+")]
    return several[0], several[-1], Version.parse(wanted) if wanted else None


def route_inputs(
    talos, kubernetes, *, iscsi=False, listed=None, untested=False, etcd_image=None, left_behind=(), **charts
):
    """`talos` is one way for cp1 and w1, or one for each host. `listed` has a system's releases, if not our data's."""
    config = MachineConfig(f"version: v1alpha1\ncluster: {{etcd: {{image: '{etcd_image or ''}'}}}}\n")
    nodes, facts = {}, {}
    for host, way in (talos if isinstance(talos, dict) else {"cp1": talos, "w1": talos}).items():
        running, _, wanted = _versions(way)
        is_controlplane = host.startswith("cp")
        etcd = {"etcd": partial(etcd_version, config)} if is_controlplane else {}
        nodes[host] = TalosNode(running, wanted or running, **etcd)
        facts[host] = NodeFacts(running, is_controlplane, ("iscsi-tools",) if iscsi and not is_controlplane else ())
    oldest, newest, wanted = _versions(kubernetes)
    kubelets = {name: Version.parse(version) for name, version in dict(left_behind).items()}

    def releases(system, series):
        own = (listed or {}).get(system)
        return releases_of(system, series, list(map(Version.parse, own)) if own else known_releases(system))

    return RouteInputs(
        nodes,
        KubernetesComponent("Kubernetes", "talos_kubernetes_version", oldest, newest, wanted, oldest, kubelets),
        [
            ChartComponent(name, f"talos_{name.lower()}_version", *_versions(way), is_cni=name == "Cilium")
            for name, way in charts.items()
        ],
        Facts(facts, features=NO_FEATURES),
        releases,
        untested,
    )


def targets(steps):
    return [f"{step.component} {step.target.bare}" for step in steps]
