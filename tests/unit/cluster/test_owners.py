from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.releases import other_owner

FLUX = SimpleNamespace(name="Flux", tracking_keys=("helm.toolkit.fluxcd.io/name",))


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"annotations": {"argocd.argoproj.io/tracking-id": "a"}}, "Argo CD"),
        ({"managedFields": [{"manager": "talos"}, {"manager": "argocd-controller"}]}, "Argo CD"),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "a"}, "annotations": {"meta.helm.sh/release-name": "a"}}, "Flux"),
        ({"annotations": {"meta.helm.sh/release-name": "a"}}, "Helm"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "managedFields": [{"manager": "talos"}]}, None),
    ],
)
def test_an_owner_is_known_by_any_of_its_marks(metadata, owner):
    assert other_owner(FLUX, {"metadata": metadata}) == owner
