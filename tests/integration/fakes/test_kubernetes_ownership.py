"""Server-side apply and `managedFields`, on which the hand-over of the CNI depends."""

from integration.fakes.manifests import CONTAINERS, refused

from lab.kube.objects import new, open_crd
from support.lab import wait_until


def owners(obj):
    entries = obj["metadata"].get("managedFields", [])
    return {(each["manager"], each["operation"]): each["fieldsV1"] for each in entries if "subresource" not in each}


def test_an_apply_removes_only_what_nobody_else_owns(space):
    space.kubernetes.apply(space.config_map(data={"shared": "1", "own": "1"}), manager="first")
    both = space.kubernetes.apply(space.config_map(data={"shared": "1"}), manager="second", force=False)
    assert owners(both) == {
        ("first", "Apply"): {"f:data": {"f:own": {}, "f:shared": {}}},
        ("second", "Apply"): {"f:data": {"f:shared": {}}},
    }
    assert space.kubernetes.apply(space.config_map(data={"shared": "1"}), manager="second") == both
    left = space.kubernetes.apply(space.config_map(), manager="first")
    assert (left["data"], list(owners(left))) == ({"shared": "1"}, [("second", "Apply")])


def test_changing_another_managers_field_needs_force(space):
    created = space.create(space.config_map(data={"a": "1", "b": "1"}), fieldManager="talos")
    assert owners(created) == {("talos", "Update"): {"f:data": {".": {}, "f:a": {}, "f:b": {}}}}
    with refused(409, 'Apply failed with 1 conflict: conflict with "talos" using v1: .data.a'):
        space.kubernetes.apply(space.config_map(data={"a": "2"}), manager="argocd", force=False)
    assert owners(space.kubernetes.apply(space.config_map(data={"a": "2"}), manager="argocd")) == {
        ("talos", "Update"): {"f:data": {".": {}, "f:b": {}}},
        ("argocd", "Apply"): {"f:data": {"f:a": {}}},
    }


def test_an_update_takes_the_fields_that_it_changes(space):
    applied = space.kubernetes.apply(space.config_map(data={"a": "1", "b": "1", "c": "1"}), manager="argocd")
    assert owners(space.merge(applied, {"data": {"a": "2", "b": None}})) == {
        ("argocd", "Apply"): {"f:data": {"f:c": {}}},
        ("bronze-talos", "Update"): {"f:data": {"f:a": {}}},
    }


def test_a_field_can_be_removed_once_its_first_owner_is_struck_off(space):
    def deployment(*names):
        env = [{"name": name, "value": "1"} for name in names]
        return space.workload("Deployment", {"containers": [CONTAINERS[0] | {"env": env}]}, replicas=0)

    def applied(*names):
        live = space.kubernetes.apply(deployment(*names), manager="argocd")
        return [each["name"] for each in live["spec"]["template"]["spec"]["containers"][0]["env"]]

    def without_talos(live):
        kept = [each for each in live["metadata"]["managedFields"] if each["manager"] != "talos"]
        return live | {"metadata": live["metadata"] | {"managedFields": kept}}

    space.create(deployment("A", "B"), fieldManager="talos")
    assert applied("A", "B") == applied("A") == ["A", "B"]
    assert applied("C", "B", "A") == ["C", "B", "A"]
    _, released = space.kubernetes.update(*space.kubernetes.locate(deployment()), without_talos)
    assert ("talos", "Update") not in owners(released)
    assert applied("A") == ["A"]
    container = owners(space.live(released))["argocd", "Apply"]["f:spec"]["f:template"]["f:spec"]["f:containers"]
    variable = {'k:{"name":"A"}': {".": {}, "f:name": {}, "f:value": {}}}
    assert container == {'k:{"name":"app"}': {".": {}, "f:name": {}, "f:image": {}, "f:env": variable}}


def test_an_apply_stores_a_null_among_a_custom_resources_free_values(space):
    group = f"{space.name}.example.com"
    space.kubernetes.apply(open_crd(group, "Release", "releases", ["v1"], "Namespaced"))
    wait_until(lambda: space.kubernetes.serves(f"{group}/v1", "Release"), "the kind")
    for values in ({"affinity": None}, {"affinity": {"a": 1}, "b": 1}, {"affinity": None, "b": None}, {"c": []}):
        release = new(f"{group}/v1", "Release", "one", space.name, spec={"values": values})
        assert space.kubernetes.apply(release)["spec"]["values"] == values


def test_an_update_without_managed_fields_keeps_them(space):
    applied = space.kubernetes.apply(space.config_map(data={"a": "1"}), manager="argocd")
    assert space.put(space.config_map(data={"a": "1"})) == applied
