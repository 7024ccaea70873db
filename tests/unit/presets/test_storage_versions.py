"""The versions that the exports of Longhorn and Rook get, given what a cluster runs."""

from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import dig
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.offline import PaperCluster
from support.preset_inputs import DISK

CEPH_19 = "quay.io/ceph/ceph:v19.2.3"
CEPH_WITHOUT_OPERATOR = {"rook-ceph-mgr-a": {"metadata": {"labels": {"rook-version": "v1.18.9"}}}}


class Api:
    """The objects of a running cluster, by name."""

    def __init__(self, objects, kubernetes="v1.34.3"):
        self._objects, self._version = objects, kubernetes

    def get(self, _kind, name, _namespace):
        return self._objects.get(name)

    def request(self, *_):
        return {"gitVersion": self._version}


def workload(name, image, chart=None):
    metadata = {"name": name, "labels": {"helm.sh/chart": chart} if chart else {}}
    return {name: {"metadata": metadata, "spec": {"template": {"spec": {"containers": [{"image": image}]}}}}}


def longhorn(version, data=None, image=None, **options):
    manager = workload("longhorn-manager", f"longhorn-manager:v{image or version}", f"longhorn-{version}")
    return Api(manager | {"current-longhorn-version": {"value": f"v{data or image or version}"}}, **options)


def rook(version, ceph=CEPH_19, accepted=None, **options):
    operator = workload("rook-ceph-operator", f"rook/ceph:v{version}", f"rook-ceph-v{version}_0123abc")
    cluster = {"spec": {"cephVersion": {"image": ceph}}, "status": {"version": {"image": accepted or ceph}}}
    return Api(operator | {"rook-ceph": cluster}, **options)


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    """A cluster with both presets. The keywords are parsed variables, without `talos_`."""
    paper = PaperCluster(tmp_path_factory.mktemp("versions"))
    paper.set("w1", talos_storage_preset="longhorn-v1", **DISK)
    paper.set("w2", talos_storage_preset="rook-ceph", **DISK)
    cluster = paper.context().session.cluster

    def with_variables(**variables):
        parsed = {name: Version.parse(each) if name.endswith("version") else each for name, each in variables.items()}
        return replace(cluster, settings=cluster.settings.model_copy(update=parsed))

    return with_variables


def exported(cluster, api=None):
    return {release.name: release for release in PRESETS.releases(cluster, api)}


def ceph_tag(tag):
    return {"rook_cluster_values": {"cephImage": {"tag": tag}}}


@pytest.mark.parametrize(
    ("api", "variables", "name", "version"),
    [
        (None, {}, "longhorn", "1.12.1"),
        (Api({}), {}, "rook-ceph", "1.20.6"),
        (longhorn("1.10.2"), {}, "longhorn", "1.10.2"),
        (longhorn("1.13.0"), {}, "longhorn", "1.13.0"),
        (longhorn("1.11.0", image="1.11.0-hotfix-1"), {}, "longhorn", "1.11.0"),
        (Api({"current-longhorn-version": {"value": "v1.10.2"}}), {}, "longhorn", "1.10.2"),
        (longhorn("1.11.2"), {"longhorn_version": "1.12.1"}, "longhorn", "1.12.1"),
        # The managers have refused the skip, and this is the way back.
        (longhorn("1.12.1", data="1.10.2"), {"longhorn_version": "1.10.2"}, "longhorn", "1.10.2"),
        (rook("1.19.4"), {}, "rook-ceph-cluster", "1.19.4"),
        (rook("1.19.5"), {"rook_version": "1.20.6"}, "rook-ceph", "1.20.6"),
        (rook("1.20.6"), {"rook_version": "1.20.5", "allow": ("downgrade",)}, "rook-ceph", "1.20.5"),
        # What runs already is never refused.
        (rook("1.20.6", kubernetes="v1.30.9"), {}, "rook-ceph", "1.20.6"),
        (Api(workload("rook-ceph-operator", "rook/ceph:v1.19.9")), {}, "rook-ceph", "1.19.9"),
        (Api(CEPH_WITHOUT_OPERATOR), {}, "rook-ceph", "1.18.9"),
    ],
)
def test_the_version_is_the_stated_one_or_else_what_runs(inventory, api, variables, name, version):
    assert exported(inventory(**variables), api)[name].chart.version.bare == version


@pytest.mark.parametrize(
    ("api", "variables", "message"),
    [
        (longhorn("1.10.2"), {"longhorn_version": "1.12.1"}, "go to 1.11 first"),
        (longhorn("1.12.1"), {"longhorn_version": "1.12.0", "allow": ("downgrade",)}, "cannot be downgraded"),
        (longhorn("1.12.1", data="1.10.2"), {"longhorn_version": "1.13.0"}, "runs Longhorn 1.10.2"),
        (
            longhorn("1.10.2"),
            {"longhorn_values": {"image": {"longhorn": {"manager": {"tag": "v1.12.1"}}}}},
            "go to 1.11 first",
        ),
        (longhorn("1.12.1", kubernetes="v1.33.5"), {"longhorn_version": "1.13.0"}, "needs Kubernetes v1.34"),
        (None, {"longhorn_version": "1.11.3", "kubernetes_version": "1.33.5"}, "needs Kubernetes v1.34"),
        (rook("1.18.9"), {"rook_version": "1.20.6"}, "go to 1.19 first"),
        (Api(CEPH_WITHOUT_OPERATOR), {"rook_version": "1.20.6"}, "go to 1.19 first"),
        (rook("1.20.6"), {"rook_version": "1.20.5"}, "add -e talos_allow=downgrade"),
        (rook("1.19.4"), {"rook_version": "1.20.6"}, "Go to 1.19.5 or a later 1.19 first"),
        (rook("1.19.5"), {"rook_values": {"image": {"tag": "v1.21.0"}}}, "go to 1.20 first"),
        (rook("1.19.5", kubernetes="v1.30.9"), {"rook_version": "1.20.6"}, "needs Kubernetes v1.31"),
        (rook("1.18.9", "ceph:v18.2.4"), {"rook_version": "1.19.10"}, "needs Ceph 19.2.0.*Upgrade Ceph first"),
        (rook("1.20.6", "ceph:v20.2.4"), ceph_tag("v19.2.6") | {"allow": ("downgrade",)}, "Ceph cannot return"),
        (rook("1.20.6", "ceph:v20.2.4"), ceph_tag("v20.2.2"), "add -e talos_allow=downgrade"),
        (rook("1.20.6"), ceph_tag("v22.2.0"), "go to 21 first"),
        (Api(workload("rook-ceph-operator", "rook/ceph@sha256:0a")), {}, "Set it to the version that runs"),
    ],
)
def test_a_step_that_would_break_the_storage_is_refused(inventory, api, variables, message):
    with pytest.raises(Refusal, match=message):
        exported(inventory(**variables), api)


@pytest.mark.parametrize(
    ("api", "variables", "image"),
    [
        (None, {}, "quay.io/ceph/ceph:v20.2.4"),
        (rook("1.19.10"), {"rook_version": "1.20.6"}, CEPH_19),
        (rook("1.20.6", "mirror:5000/ceph:v19.2.3@sha256:0a"), {}, "mirror:5000/ceph:v19.2.3@sha256:0a"),
        (rook("1.20.6"), {"rook_cluster_values": {"cephImage": {"repository": "mirror/ceph"}}}, "mirror/ceph:v19.2.3"),
        (rook("1.20.6"), ceph_tag("v20.2.4"), "v20.2.4"),
        (rook("1.20.6", "ceph:v21.2.0", accepted=CEPH_19), ceph_tag("v19.2.3"), "v19.2.3"),
    ],
)
def test_ceph_keeps_its_image_unless_one_is_stated(inventory, api, variables, image):
    values = exported(inventory(**variables), api)["rook-ceph-cluster"].values
    assert ":".join(values["cephImage"].values()) == image


def test_without_the_api_a_version_that_may_run_already_is_not_refused(inventory):
    cluster = inventory(longhorn_version="1.11.3", kubernetes_version="1.30.9")
    cluster.folder.gitops.mkdir(parents=True)
    try:
        releases = exported(cluster)
        assert [releases[name].chart.version.bare for name in ("longhorn", "rook-ceph")] == ["1.11.3", "1.20.6"]
        with pytest.raises(Refusal, match="needs Kubernetes"):
            exported(cluster, Api({}, "v1.30.9"))
    finally:
        cluster.folder.gitops.rmdir()


def test_an_older_chart_takes_cephs_image_in_its_own_place(inventory):
    values = exported(inventory(), rook("1.18.9"))["rook-ceph-cluster"].values
    assert (values["cephClusterSpec"]["cephVersion"], values.get("cephImage")) == ({"image": CEPH_19}, None)


def test_ceph_keeps_its_image_under_a_chart_that_ignores_the_stated_one(inventory):
    cluster = inventory(rook_version="1.18.11", **ceph_tag("v20.2.4"))
    values = exported(cluster, rook("1.17.9", "ceph:v19.2.6"))["rook-ceph-cluster"].values
    assert values["cephClusterSpec"]["cephVersion"] == {"image": "ceph:v19.2.6"}


@pytest.mark.parametrize(("version", "count"), [("1.19.9", 0), ("1.19.10", 4), ("1.20.1", 0), ("1.20.2", 4)])
def test_only_a_rook_that_knows_mutes_gets_them(inventory, version, count):
    values = exported(inventory(rook_version=version))["rook-ceph-cluster"].values
    assert len(dig(values, "cephClusterSpec", "healthCheck", "muteHealthWarning", default={})) == count


def test_both_csi_plugins_are_critical_and_come_before_the_cluster(inventory):
    releases = exported(inventory())
    defaults = releases["ceph-csi-drivers"].values["operatorConfig"]["driverSpecDefaults"]
    assert defaults["nodePlugin"] == {"priorityClassName": "system-node-critical"}
    assert defaults["controllerPlugin"] == {"priorityClassName": "system-cluster-critical"}
    assert releases["rook-ceph-cluster"].after == ["rook-ceph", "ceph-csi-drivers"]


def test_two_inventories_are_compared_where_both_state_a_version(inventory):
    old = inventory(longhorn_version="1.10.2", rook_version="1.20.6")
    new = inventory(longhorn_version="1.12.1", rook_version="1.19.10")
    subjects = {problem.subject for problem in PRESETS.upgrade_problems(old, new)}
    assert subjects == {"talos_longhorn_version", "talos_rook_version"}
    assert PRESETS.upgrade_problems(inventory(), new) == PRESETS.upgrade_problems(old, inventory()) == []
