"""The folder cilium/, as far as it is judged without a cluster."""

import os

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.bootstrap_folder import read_bootstrap
from ansible_collections.bronze.talos.plugins.module_utils._config.render import ClusterInputs
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.gitops.review import validate_bootstrap
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.network.export import wanted_files
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.network.own_objects import read_own_objects
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import Cilium
from support.nested_aliases import NESTED_ALIASES
from support.objects.bootstrap import WIDGET
from support.offline import PaperCluster

POOL = "apiVersion: cilium.io/v2\nkind: CiliumLoadBalancerIPPool\nmetadata:\n  name: lan\nspec: {}\n"
BGP, L2 = {"bgpControlPlane": {"enabled": True}}, {"l2announcements": {"enabled": True}}


@pytest.fixture
def paper(tmp_path):
    return PaperCluster(tmp_path, talos_cni="cilium")


def read(paper):
    return list(read_own_objects(paper.context().session).values())


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + POOL.replace("\n", "\r\n").encode(),
        f"---\n# pools\n---\n{POOL}---\n",
        POOL.replace("lan\n", "lan\n  resourceVersion: '7'\n") + "status: {}\n",
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(POOL)]}),
    ],
    ids=["from Windows", "with empty documents", "from kubectl get", "as a list"],
)
def test_a_file_gives_the_same_object_however_it_was_saved(paper, saved):
    paper.write("cilium/pools/lan.yml", saved)
    paper.write("cilium/.lan.yaml", "an editor's: [")
    assert read(paper) == [yaml.safe_load(POOL)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: [", "line"), ("MTU: 1400", "lacks apiVersion"), ("- a", "lacks apiVersion"), (POOL, "also in cilium/a.yaml")],
)
def test_a_faulty_file_is_named(paper, text, cause):
    paper.write("cilium/a.yaml", POOL)
    paper.write("cilium/b.yaml", text)
    with pytest.raises(Refusal, match=f"cilium/b.yaml.*{cause}"):
        read(paper)


def test_a_folder_that_cannot_be_listed_does_not_count_as_empty(paper, monkeypatch):
    session = paper.context().session
    closed = [paper.write(f"{name}/a.yaml", POOL).parent for name in ("cilium/.old", "cilium/pools", "bootstrap")]
    # No mode would keep root out.
    monkeypatch.setattr(os, "access", lambda path, _: path not in closed)
    for reader, name in ((read_own_objects, "cilium/pools"), (read_bootstrap, "bootstrap")):
        with pytest.raises(Refusal, match=f"{name}: this folder cannot be read"):
            reader(session)


def test_validate_leaves_out_a_vault_file_and_refuses_a_faulty_one(paper):
    session = paper.context(talos_gitops="none").session
    paper.write("cilium/crds.yaml", "$ANSIBLE_VAULT;1.1;AES256\n")
    widget = paper.write("bootstrap/widget.yaml", yaml.safe_dump(WIDGET))
    unchecked = "\n".join(validate_bootstrap(session, session.files, {}))
    assert "cilium/crds.yaml, which is encrypted\nthe kind of bootstrap/widget.yaml" in unchecked

    widget.unlink()
    paper.write("cilium/aliases.yaml", NESTED_ALIASES)
    with pytest.raises(Refusal, match=r"^cilium/aliases\.yaml: its aliases expand"):
        list(validate_bootstrap(session, session.files, {}))


def test_the_objects_join_the_export_but_a_secret_never_does(paper):
    def exported():
        return wanted_files(paper.context().session, ClusterInputs("replaced", None))["cilium-objects.yaml"]

    paper.write("cilium/pool.yaml", POOL)
    assert "SkipDryRunOnMissingResource=true" in str(yaml.safe_load(exported())["metadata"]["annotations"])
    paper.write("cilium/bgp.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: bgp}, stringData: {a: marker}}")
    with pytest.raises(Refusal, match="a Secret would be written to Git") as refusal:
        exported()
    assert "marker" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "api", "version", "values", "refusal", "warning"),
    [
        ("CiliumL2AnnouncementPolicy", "v2alpha1", "1.20.0", L2, "", ""),
        ("CiliumL2AnnouncementPolicy", "v2alpha1", "1.20.0", {}, "needs l2announcements.enabled", ""),
        ("CiliumL2AnnouncementPolicy", "v2", "1.20.0", L2, "only as cilium.io/v2alpha1", ""),
        ("CiliumBGPPeerConfig", "v2", "1.20.0", {}, "needs bgpControlPlane.enabled", ""),
        ("CiliumBGPPeerConfig", "v2alpha1", "1.20.0", BGP, "", "deprecated"),
        ("CiliumBGPPeeringPolicy", "v2alpha1", "1.18.0", BGP, "", "1.19 drops this kind"),
        ("CiliumBGPPeeringPolicy", "v2alpha1", "1.19.6", BGP, "no longer reads", "drops"),
    ],
)
def test_an_object_that_cannot_work_or_will_stop_working_is_named(paper, kind, api, version, values, refusal, warning):
    cluster = paper.context(talos_cilium_version=version, talos_cilium_values=values).session.cluster
    release, own = Cilium().release(cluster, "replaced", None), {"f": {"apiVersion": f"cilium.io/{api}", "kind": kind}}
    found = Cilium().object_problems(release, own), Cilium().object_warnings(release, own, lambda *_: True)
    for problems, expected in zip(found, (refusal, warning), strict=True):
        assert [expected in each.cause for each in problems] == [True] * bool(expected)
