from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.health import findings, unrecovered
from support.objects.longhorn import Objects


def found(objects):
    return [(each.code.removeprefix("longhorn-"), each.hosts, each.stands_alone) for each in findings(objects.read())]


def test_volumes_with_the_same_trouble_share_a_finding_that_names_the_node_at_fault():
    objects = Objects("w1", "w2").volume("a", "w1 w2:failed", on="w1").volume("b", "w1 w2:failed", on="w1")
    [finding] = findings(objects.volume("sound", "w1 w2", on="w1").read())
    assert (finding.headline, finding.stands_alone) == ("w2: volume a, volume b are degraded", False)


def test_a_dead_disk_is_a_finding_and_so_is_a_detached_volume_that_has_only_that_disk():
    objects = Objects().node("w1").disk("w1", ready=False).volume("a", "w1")
    assert found(objects) == [("disk-not-ready", ("w1",), False), ("volume-unavailable", ("w1",), True)]
    assert list(unrecovered(objects.read())) == ["disk /var/mnt/longhorn of w1 is not Ready (Broken)"]


def test_a_node_that_is_not_ready_speaks_for_its_disks_and_one_without_disks_is_ignored():
    objects = Objects().node("w1", ready=False).disk("w1", ready=False).node("cp1", ready=False)
    assert found(objects) == [("node-not-ready", ("w1",), False)]
