"""site.yml is killed while it bootstraps, and again while it hands Cilium over. Each point takes a new lab."""

from contextlib import contextmanager

import pytest

from support.crashes import crash_and_rerun, points, writes_of
from support.lab import Lab
from support.network import Network
from support.rolling import Rolling

pytestmark = [pytest.mark.long, pytest.mark.extended]
WITHOUT_ARGOCD = {"talos_gitops": "none"}
HOSTS = ["cp1", "cp2", "w1"]


@contextmanager
def new_machines(directory):
    with Lab(directory, controlplanes=2, workers=1) as lab:
        cluster = Rolling(lab)
        cluster.project.set(talos_wait_timeout=180)
        yield cluster


def end_state(cluster, **variables):
    lab, network = cluster.lab, Network(cluster.lab)
    releases = [each for each in lab.get("secrets") if each["type"].startswith("helm.sh/")]
    return {
        "differs": cluster.module("talos_plan", **variables)["differs"],
        "ready": [host for host, row in cluster.rows().items() if row["ready"]],
        "known machines": {
            host: entry["uuid"] == lab.machines()[host]["uuid"] for host, entry in cluster.entries().items()
        },
        "handover": network.record()["handover"],
        "notes": sorted(lab.get("configmap", "bronze-talos", "kube-system")["metadata"].get("annotations", {})),
        "inline": [host for host in HOSTS if network.config(host).inline_manifests],
        "releases": [each["metadata"]["labels"]["status"] for each in releases],
        "files": sorted(str(path.relative_to(lab.cluster_dir)) for path in lab.cluster_dir.rglob("*")),
        "locked": cluster.is_locked(),
        "harm": lab.audit(),
    }


def test_a_killed_bootstrap_and_a_killed_handover_end_the_same_with_the_same_cilium_pods(tmp_path):
    with new_machines(tmp_path / "undisturbed") as cluster:
        first_writes, bootstrapped = writes_of(cluster, "site", **WITHOUT_ARGOCD), end_state(cluster, **WITHOUT_ARGOCD)
        second_writes, handed_over = writes_of(cluster, "site"), end_state(cluster)
    clean = {"differs": False, "ready": HOSTS, "locked": False, "harm": []}
    assert bootstrapped.items() >= {**clean, "handover": "pending", "inline": ["cp1", "cp2"]}.items()
    assert handed_over.items() >= {**clean, "handover": "done", "inline": [], "releases": ["deployed"]}.items()

    sample = [(0, 0.8)]
    for first, second in zip(points(first_writes, sample), points(second_writes, sample), strict=True):
        with new_machines(tmp_path / f"killed-{first}") as cluster:
            killed = [crash_and_rerun(cluster, first, first_writes, "site", **WITHOUT_ARGOCD)]
            assert end_state(cluster, **WITHOUT_ARGOCD) == bootstrapped, f"after a kill at write {first}"
            pods = Network(cluster.lab).pod_uids()
            killed.append(crash_and_rerun(cluster, second, second_writes, "site"))
            assert end_state(cluster) == handed_over, f"after a kill at write {second}"
            assert Network(cluster.lab).pod_uids() == pods
        if not any(killed):
            break
