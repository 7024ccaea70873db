"""The forecast against the lab's scheduler, which was written from Longhorn's source and shares no code with it."""

import random
from collections import Counter

from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.verdicts import Situation, judge_emptying
from lab.kube.longhorn.scheduler import choose_disk
from support.objects.longhorn import Objects

SWITCHES = (
    "replica-soft-anti-affinity",
    "replica-zone-soft-anti-affinity",
    "replica-disk-soft-anti-affinity",
    "allow-empty-node-selector-volume",
    "allow-empty-disk-selector-volume",
)
AFFINITIES = ("replicaSoftAntiAffinity", "replicaZoneSoftAntiAffinity", "replicaDiskSoftAntiAffinity")


def random_cluster(rng):
    def tags(chance):
        return [tag for tag in ("ssd", "fast") if rng.random() < chance]

    objects = Objects()
    objects.settings = {name: rng.choice(["true", "false"]) for name in SWITCHES if rng.random() < 0.3}
    objects.settings["storage-over-provisioning-percentage"] = rng.choice(["100", "200"])
    objects.settings["storage-minimal-available-percentage"] = rng.choice(["10", "25"])
    names = [f"w{number}" for number in range(rng.randint(2, 6))]
    for name in names:
        is_open, cordoned = rng.random() < 0.9, rng.random() < 0.1
        objects.node(name, zone=rng.choice("abc"), tags=tags(0.5), allowScheduling=is_open, cordoned=cordoned)
        for _ in range(rng.randint(1, 2)):
            spec = {
                "tags": tags(0.5),
                "allowScheduling": rng.random() < 0.9,
                "storageReserved": rng.randint(0, 20) << 30,
            }
            objects.disk(name, size=rng.randint(40, 150), **spec)
    for number in range(rng.randint(1, 5)):
        size, holders = rng.randint(1, 40), rng.sample(names, rng.randint(1, min(3, len(names))))
        spec = {field: rng.choice(["enabled", "disabled"]) for field in AFFINITIES if rng.random() < 0.2}
        spec |= {"nodeSelector": tags(0.1), "diskSelector": tags(0.1)}
        if len(holders) == 1 and rng.random() < 0.1:
            spec["dataLocality"] = "strict-local"
        objects.volume(f"v{number}", " ".join(holders), size=size, used=rng.randint(0, size), **spec)
    return objects


def first_stuck_volume(objects, node):
    """Evict the node as the lab's Longhorn would."""
    objects.nodes[node]["spec"] |= {"allowScheduling": False, "evictionRequested": True}
    leaving = [replica["spec"] for replica in objects.replicas if replica["spec"]["nodeID"] == node]
    for replica in leaving:
        replica["evictionRequested"] = True
    for replica in leaving:
        volume = next(each for each in objects.volumes if each["metadata"]["name"] == replica["volumeName"])
        place = choose_disk(volume, objects.replicas, objects.nodes.values(), objects.settings)
        if place is None:
            return f"volume {replica['volumeName']}"
        objects.replica(volume, place.node, place.disk_uuid)
    return None


def test_the_verdict_agrees_with_what_the_scheduler_then_does():
    outcomes = Counter()
    for seed in range(1000):
        objects = random_cluster(random.Random(seed))
        verdict = judge_emptying(Situation(objects.read(), "w0"))
        refusal = next(iter(verdict.refusals), None)
        assert (refusal and refusal.subject) == first_stuck_volume(objects, "w0"), f"seed {seed}"
        outcomes[refusal.cause if refusal else bool(verdict.to_move)] += 1
    # Seven rules and strict-local can refuse; the node is emptied, or was empty.
    assert len(outcomes) == 10
    assert outcomes[True] > 200
