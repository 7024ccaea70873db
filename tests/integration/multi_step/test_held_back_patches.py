"""A patch that has to wait for a later step, and that also does something for the cluster as it runs."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.routes import FOLLOW, NEW, OLD, ModuleRun

pytestmark = pytest.mark.extended

GATE = {"cluster": {"apiServer": {"extraArgs": {"feature-gates": "GenericWorkload=true"}}}}
NAMESPACE = "{apiVersion: v1, kind: Namespace, metadata: {name: own}}"
DELETION = {"apiServer": {"admissionControl": [{"name": "PodSecurity", "$patch": "delete"}]}}
MANIFEST = {"inlineManifests": [{"name": "own", "contents": NAMESPACE}]}


@pytest.mark.parametrize(("own", "lost"), [(DELETION, "admissionControl"), (MANIFEST, "inlineManifests")])
def test_it_is_refused_until_the_new_part_has_a_patch_of_its_own(tmp_path, own, lost):
    with OLD.but(talos_patches=[{"cluster": own}]).built(tmp_path) as cluster:
        api_server = own.get("apiServer", {}) | GATE["cluster"]["apiServer"]
        together = {"cluster": own | {"apiServer": api_server}}
        with pytest.raises(Refusal, match=f"it has to wait for a later step .*{lost}.* would change"):
            ModuleRun(cluster, **NEW, **FOLLOW, talos_patches=[together]).plan()
        assert len(ModuleRun(cluster, **NEW, **FOLLOW, talos_patches=[{"cluster": own}, GATE]).plan()) == 3
