"""Reading and writing objects: what the API server itself does."""

from base64 import b64encode

import pytest
from integration.fakes.manifests import CONTAINERS, refused

from ansible_collections.bronze.talos.plugins.module_utils._clients import kubernetes as client
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import CONFIG_MAP, CRD, NODE, POD, Kind
from lab.kube.objects import name_of, new, open_crd
from support.lab import wait_until

MIB = 2**20


def test_a_write_needs_the_present_version_and_an_idle_one_keeps_it(space):
    first = space.create(space.config_map(data={"a": "1"}))
    with refused(409, 'configmaps "settings" already exists'):
        space.create(space.config_map())
    assert space.put(first) == first
    second = space.put(first | {"data": {"a": "2"}})
    assert int(second["metadata"]["resourceVersion"]) > int(first["metadata"]["resourceVersion"])
    with refused(409, "the object has been modified"):
        space.put(first | {"data": {"a": "3"}})
    with refused(409, "the object has been modified"):
        space.merge(first, {"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}, "data": None})
    assert space.live(first) == second


def test_a_delete_honours_its_preconditions(space):
    first = space.create(space.config_map())
    space.merge(first, {"data": {"a": "1"}})
    for precondition in ({"resourceVersion": first["metadata"]["resourceVersion"]}, {"uid": "another"}):
        with refused(409, "precondition"):
            space.delete(first, preconditions=precondition)
    assert space.kubernetes.delete(CONFIG_MAP, "settings", space.name)
    assert not space.kubernetes.delete(CONFIG_MAP, "settings", space.name)
    with refused(404, 'configmaps "settings" not found'):
        space.put(first)
    with refused(404, 'namespaces "absent" not found'):
        space.create(new("v1", "ConfigMap", "settings", "absent"))


def test_a_lease_cannot_be_replaced_without_its_version(space):
    lease = new("coordination.k8s.io/v1", "Lease", "lock", space.name, spec={"holderIdentity": "one"})
    space.create(lease)
    with refused(422, "must be specified for an update"):
        space.put(lease)


def test_a_dry_run_answers_like_a_write_and_stores_nothing(space):
    stored = space.create(space.config_map(data={"a": "1"}))
    assert space.create(space.config_map("other"), dryRun="All")["metadata"]["uid"]
    assert space.kubernetes.apply(space.config_map(data={"a": "2"}), dry_run=True)["data"] == {"a": "2"}
    space.kubernetes.request("DELETE", space.kubernetes.path_of(stored), query={"dryRun": "All"})
    assert space.live(stored) == stored
    assert not space.live(space.config_map("other"))


def test_lists_are_sorted_selected_and_paged(space, monkeypatch):
    for name, labels in (("c", {"tier": "db"}), ("a", {"tier": "web"}), ("b", {"tier": "web", "canary": ""})):
        space.create(space.config_map(name, metadata={"labels": labels}))

    def names(**selectors):
        return "".join(map(name_of, space.kubernetes.find(CONFIG_MAP, space.name, **selectors)))

    assert names(labels="tier") == "abc"
    assert names(labels="tier=web,!canary") == "a"
    assert names(labels="tier in (db, cache)") == names(labels="tier,tier!=web") == "c"
    assert names(fields="metadata.name=b") == "b"
    assert len(space.kubernetes.find(NODE, fields="spec.unschedulable=false")) == 2
    with refused(400, "is not a known field selector"):
        names(fields="data.a=1")
    monkeypatch.setattr(client, "PAGE_SIZE", 3)
    pages = list(space.kubernetes.pages(CONFIG_MAP))
    own = [name_of(each) for page in pages for each in page if each["metadata"]["namespace"] == space.name]
    assert own == ["a", "b", "c", "kube-root-ca.crt"]
    assert len(pages) > 1
    assert "kind" not in pages[0][0]


def test_a_config_map_holds_one_mebibyte_of_text_and_bytes_together(space):
    def sized(extra):
        binary = b64encode(bytes(MIB // 2 + extra)).decode()
        return space.config_map(data={"text": "x" * (MIB // 2)}, binaryData={"bytes": binary})

    space.create(sized(0), dryRun="All")
    with refused(422, "Too long: may not be more than 1048576 bytes"):
        space.create(sized(1))


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"data": {"a/b": ""}}, 422),
        ({"data": {"a": 1}}, 400),
        ({"data": {"a": ""}, "binaryData": {"a": ""}}, 422),
        ({"metadata": {"name": "Upper"}}, 422),
        ({"metadata": {"labels": {"a": "two words"}}}, 422),
        ({"metadata": {"annotations": {"a": "x" * (MIB // 4)}}}, 422),
    ],
)
def test_an_invalid_object_is_refused(space, fields, status):
    with refused(status):
        space.create(space.config_map(**fields))


def test_a_field_of_the_wrong_type_is_refused(space):
    with refused(400, "replicas"):
        space.create(space.workload("Deployment", replicas="many"))


def test_the_labels_of_a_pod_template_are_validated(space):
    deployment = space.create(space.workload("Deployment", replicas=0))
    with refused(422, 'spec.template.labels: Invalid value: "not a label"'):
        space.merge(deployment, {"spec": {"template": {"metadata": {"labels": {"team": "not a label"}}}}})


def test_patches_merge_and_delete(space):
    stored = space.create(space.config_map(data={"a": "1", "b": ""}, metadata={"labels": {"only": "one"}}))
    merged = space.merge(stored, {"data": {"a": None, "c": "3"}, "metadata": {"labels": {"only": None}}})
    assert merged["data"] == {"b": "", "c": "3"}
    assert "labels" not in merged["metadata"]

    def json_patch(*steps):
        path, media = space.kubernetes.path_of(stored), "application/json-patch+json"
        return space.kubernetes.request("PATCH", path, steps, content_type=media)

    assert json_patch({"op": "remove", "path": "/data/b"})["data"] == {"c": "3"}
    with refused(422):
        json_patch({"op": "test", "path": "/data/c", "value": "4"})


def test_a_finalizer_holds_a_deleted_object(space):
    held = space.create(space.config_map(metadata={"finalizers": ["example.com/hold"]}))
    space.delete(held)
    assert "deletionTimestamp" in space.live(held)["metadata"]
    space.merge(held, {"metadata": {"finalizers": None}})
    assert not space.live(held)


def test_a_workload_gets_its_defaults_and_loses_its_empty_values(space):
    container = CONTAINERS[0] | {"args": [], "ports": [{"containerPort": 80}], "env": [{"name": "A", "value": ""}]}
    wanted = space.workload("DaemonSet", {"containers": [container], "hostNetwork": False, "nodeSelector": {}})
    spec = space.create(wanted, dryRun="All")["spec"]
    assert spec["updateStrategy"] == {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    defaults = {
        "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "env": [{"name": "A"}],
        "imagePullPolicy": "IfNotPresent",
        "resources": {},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    assert spec["template"] == {
        "metadata": {"labels": {"app": "app"}},
        "spec": {
            "containers": [CONTAINERS[0] | defaults],
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "terminationGracePeriodSeconds": 30,
        },
    }
    secret = space.create(new("v1", "Secret", "key", space.name, stringData={"a": "b"}))
    assert (secret["type"], secret["data"], "stringData" in secret) == ("Opaque", {"a": "Yg=="}, False)


def test_a_selector_and_a_services_address_stay(space):
    deployment = space.create(space.workload("Deployment", replicas=0))
    labels = {"app": "app", "more": "labels"}
    with refused(422, "field is immutable"):
        space.merge(
            deployment, {"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}
        )
    service = new("v1", "Service", "app", space.name, spec={"ports": [{"port": 80}]})
    assert space.create(service)["spec"]["clusterIP"] == space.put(service)["spec"]["clusterIP"]


def test_a_pod_is_admitted_with_a_token_and_within_the_baseline(space):
    spec = space.create(space.pod("plain"), dryRun="All")["spec"]
    assert "serviceAccountToken" in spec["volumes"][0]["projected"]["sources"][0]
    assert [each["tolerationSeconds"] for each in spec["tolerations"]] == [300, 300]
    with refused(403, 'serviceaccount "absent" not found'):
        space.create(space.pod("homeless", serviceAccountName="absent"))
    intruder = space.pod("on-the-host", hostNetwork=True)
    with refused(403, 'violates PodSecurity "baseline:latest": host namespaces'):
        space.create(intruder)
    space.kubernetes.request(
        "POST", POD.path(namespace="kube-system"), intruder | {"metadata": {"name": "a"}}, {"dryRun": "All"}
    )


def test_a_custom_resource_follows_its_definition(space):
    kubernetes, group = space.kubernetes, f"{space.name}.example.com"
    definition = open_crd(group, "Widget", "widgets", ["v1", "v1beta1"], "Namespaced")
    fields = {"size": {"type": "integer"}, "colour": {"type": "string", "default": "red"}}
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}, "status": status}}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
    assert not kubernetes.serves(f"{group}/v1", "Widget")
    kubernetes.apply(definition)
    wait_until(lambda: kubernetes.serves(f"{group}/v1", "Widget"), "the kind")
    assert group in [each["name"] for each in kubernetes.request("GET", "/apis")["groups"]]

    widget = space.create(new(f"{group}/v1", "Widget", "one", space.name, spec={"size": 1, "x": 1}, status={"a": 1}))
    assert (widget["spec"], "status" in widget) == ({"size": 1, "colour": "red"}, False)
    with refused(422, "must be of type integer"):
        space.merge(widget, {"spec": {"size": "large"}})
    widget = space.put(widget | {"spec": {"size": 5}, "status": {"a": 2}}, "/status")
    assert (widget["spec"]["size"], widget["status"], widget["metadata"]["generation"]) == (1, {"a": 2}, 1)
    widget = space.put(widget | {"spec": {"size": 5}, "status": {"a": 3}})
    assert (widget["spec"]["size"], widget["status"], widget["metadata"]["generation"]) == (5, {"a": 2}, 2)
    older = Kind(f"{group}/v1beta1", "widgets")
    assert [each["apiVersion"] for each in kubernetes.find(older)] == [older.api_version]

    kubernetes.delete(CRD, name_of(definition))
    wait_until(lambda: not kubernetes.get(CRD, name_of(definition)), "the definition to go")
    wait_until(lambda: not kubernetes.get(older, "one", space.name), "the kind to go")
