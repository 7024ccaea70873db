"""The Applications against Linkerd's own charts. LINKERD_CHARTS names the charts folder of a linkerd2 checkout."""

import os
import shutil
from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import dig
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd import pki
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd.preset import Linkerd
from support.objects.applications import applications_of, values_of
from support.offline import PaperCluster

pytestmark = pytest.mark.skipif(
    not os.environ.get("LINKERD_CHARTS"), reason="LINKERD_CHARTS does not name the charts folder of a linkerd2 checkout"
)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return PaperCluster(tmp_path_factory.mktemp("linkerd"), talos_linkerd_version="edge-26.8.3").context().session


def render(session, application):
    source, charts = application["spec"]["source"], Path(os.environ["LINKERD_CHARTS"])
    chart = session.run_file(source["chart"])
    shutil.copytree(charts / source["chart"], chart, dirs_exist_ok=True)
    shutil.copytree(charts / "partials", chart / "charts" / "partials", dirs_exist_ok=True)
    objects = session.helm.template(
        chart,
        release=source["helm"]["releaseName"],
        namespace=application["spec"]["destination"]["namespace"],
        values=values_of(application),
        kubernetes=session.settings.kubernetes_version,
    )
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def remove(value, pointer):
    *parents, last = (step.replace("~1", "/") for step in pointer.split("/")[1:])
    for step in parents:
        value = value[int(step)] if isinstance(value, list) else value[step]
    del value[last]


def test_the_charts_use_our_issuer_and_trust_roots_and_bring_none(session):
    crds, objects = (render(session, each) for each in applications_of(Linkerd(), session.cluster))
    assert {kind for kind, _ in crds} == {"CustomResourceDefinition"}
    assert not {("Secret", pki.ISSUER_SECRET), ("ConfigMap", pki.TRUST_ROOTS), ("Namespace", "linkerd")} & set(objects)
    pod = objects["Deployment", "linkerd-identity"]["spec"]["template"]["spec"]
    assert pki.ISSUER_SECRET in [dig(volume, "secret", "secretName") for volume in pod["volumes"]]
    assert "-identity-scheme=kubernetes.io/tls" in pod["containers"][0]["args"]
    variables = [each for container in pod["containers"] + pod["initContainers"] for each in container.get("env") or []]
    references = [dig(each, "valueFrom", "configMapKeyRef") for each in variables]
    assert {"name": pki.TRUST_ROOTS, "key": pki.TRUST_ROOTS_KEY} in references


def test_all_that_differs_between_two_renders_is_ignored(session):
    _, application = applications_of(Linkerd(), session.cluster)
    first, second = render(session, application), render(session, application)
    assert first != second
    for objects in (first, second):
        for rule in application["spec"]["ignoreDifferences"]:
            target = objects[rule["kind"], rule["name"]]
            assert target["apiVersion"].rpartition("/")[0] == rule.get("group", "")
            for pointer in rule["jsonPointers"]:
                remove(target, pointer)
    assert first == second
