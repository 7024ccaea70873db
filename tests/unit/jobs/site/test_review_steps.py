from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.review.checkouts import counterpart, is_shared
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.review.comparison import Comparison, step_problems
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.review.keyless import Checked
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.offline import PaperCluster

CILIUM = {"talos_cni": "cilium", "talos_cilium_version": "1.19.1"}


@pytest.fixture
def cluster_with(tmp_path):
    project = PaperCluster(tmp_path)
    return lambda variables: project.context(**variables).session.cluster


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ({}, {"talos_kubernetes_version": "v1.36.0", "talos_version": "v1.13.9"}, "more than one minor version ahead"),
        ({}, {"talos_kubernetes_version": "v1.34.2"}, "never downgraded"),
        ({}, {"talos_version": "v1.12.5"}, "would be a downgrade"),
        ({}, {"talos_version": "v1.13.1"}, "was withdrawn"),
        ({"talos_version": "v1.14.0"}, {"talos_version": "v1.15.0"}, "knows Talos up to v1.14"),
        ({}, {"talos_config_contract": "v1.11"}, "never lowered"),
        ({}, CILIUM, "fixed once the cluster runs"),
        (
            {"talos_version": "v1.11.6", "talos_config_contract": "v1.11"},
            {"talos_version": "v1.14.0"},
            "can only be installed from v1.12",
        ),
        (
            {"talos_kubernetes_version": "v1.30.9"},
            {"talos_kubernetes_version": "v1.31.0", "talos_version": "v1.13.9"},
            "does not support Kubernetes v1.30.9",
        ),
        (CILIUM, CILIUM | {"talos_cilium_version": "1.19.0"}, "runs Cilium 1.19.1"),
        (CILIUM, CILIUM | {"talos_kubernetes_version": "v1.35.0"}, "is tested with Kubernetes"),
    ],
)
def test_a_step_that_a_running_cluster_would_refuse_is_a_problem(cluster_with, old, new, cause):
    [found] = {problem.cause for problem in step_problems(PRESETS, cluster_with(old), cluster_with(new))}
    assert cause in found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"talos_kubernetes_version": "v1.35.0", "talos_version": "v1.13.9"}),
        ({"talos_cni": "unmanaged"}, CILIUM),
        ({"talos_version": "v1.14.0"}, {"talos_version": "v1.15.0", "talos_allow": "untested"}),
        (
            CILIUM | {"talos_cilium_version": "1.20.0", "talos_kubernetes_version": "v1.31.0"},
            CILIUM | {"talos_cilium_version": "1.20.0", "talos_kubernetes_version": "v1.32.0"},
        ),
        (CILIUM, CILIUM | {"talos_kubernetes_version": "v1.35.0", "talos_cilium_version": "1.20.0"}),
        (CILIUM, CILIUM | {"talos_cilium_version": "1.19.0", "talos_allow": "downgrade"}),
    ],
)
def test_a_step_that_the_playbooks_take_is_none(cluster_with, old, new):
    assert not list(step_problems(PRESETS, cluster_with(old), cluster_with(new)))


def test_a_shared_inventory_is_never_said_to_be_unchanged(cluster_with, tmp_path):
    checked = Checked(cluster_with({}), tmp_path)
    said = " ".join(Comparison(checked, checked, [], ["the inventory hosts.yml"]).lines())
    assert "Not compared" in said
    assert "No config differs" not in said


def test_a_source_is_found_in_the_other_checkout_however_it_is_named(tmp_path, monkeypatch):
    for name in ("change/hosts.yml", "base/hosts.yml", "common.yml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("change")
    monkeypatch.chdir(tmp_path / "change")
    base = Path("../base")

    for source in ("hosts.yml", tmp_path / "change/hosts.yml", tmp_path / "link/hosts.yml"):
        assert counterpart(str(source), base) == tmp_path / "base/hosts.yml"
        assert not is_shared(str(source), base)
    assert is_shared(str(tmp_path / "common.yml"), base)
