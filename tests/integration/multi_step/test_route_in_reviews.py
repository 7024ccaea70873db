"""A pull request may skip versions if the inventory lets `upgrade` follow a route."""

import shutil

import pytest

from support.offline import PaperCluster

pytestmark = pytest.mark.extended


def test_a_skipped_version_passes_only_with_multi_step_and_a_downgrade_never(tmp_path):
    (tmp_path / "work").mkdir()
    checkout = PaperCluster(tmp_path / "work")
    checkout.set(talos_kubernetes_version="v1.33.4")
    shutil.copytree(checkout.directory, tmp_path / "base")
    checkout.set(talos_kubernetes_version="v1.35.2")
    checkout.fail("validate", talos_compare="../base").says("more than one minor version ahead")
    checkout.set(talos_allow=["multi_step"])
    checkout.run("validate", talos_compare="../base")
    checkout.set(talos_kubernetes_version="v1.32.0")
    checkout.fail("validate", talos_compare="../base").says("never downgraded")
