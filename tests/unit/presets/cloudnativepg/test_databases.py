import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.judging import Question
from ansible_collections.bronze.talos.plugins.module_utils._presets.cloudnativepg import databases
from ansible_collections.bronze.talos.plugins.module_utils._presets.cloudnativepg.ca_rotation import ca_problems
from ansible_collections.bronze.talos.plugins.module_utils._presets.cloudnativepg.databases import Database, Instance


def database(nodes="ab", unready="", status=None, version="1.30.0", **spec):
    """The first instance is the primary."""
    status = {"currentPrimary": "0", "targetPrimary": "0", "phase": databases.HEALTHY, **(status or {})}
    cluster = {
        "metadata": {"name": "db", "namespace": "x"},
        "spec": {"instances": len(nodes), **spec},
        "status": status,
    }
    instances = [Instance(str(number), node, node not in unready, version) for number, node in enumerate(nodes)]
    return Database(cluster, instances)


def judged(subject, name="a", is_dead=False, **question):
    found = databases.findings(subject, Question(name, **question), is_dead)
    return " ".join(f"{'refused' if each.is_lasting else 'waits'}: {each.problem.cause}" for each in found)


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (database(unready="b"), "waits: 0 of its 1 other instances are ready"),
        (database(instances=3), "waits: 1 of its 2 other instances are ready"),
        (database(status={"targetPrimary": "1"}), "waits: it is changing its primary"),
        (database(status={"phase": "Upgrading cluster"}), "waits: its phase is: Upgrading cluster"),
        (database("a"), "refused: it has no instance on another node"),
        (database("aa", nodeMaintenanceWindow={"inProgress": True}), "refused"),
        (database("a", nodeMaintenanceWindow={"inProgress": True, "reusePVC": False}), "refused"),
    ],
)
def test_what_holds_back_a_node_with_an_instance_and_no_other(subject, words):
    assert judged(subject).startswith(words)
    assert judged(subject, "c") == judged(subject, is_dead=True) == ""


@pytest.mark.parametrize(
    "subject",
    [
        database(),
        database("ba", unready="a", status={"phase": "Waiting"}),
        database("bac", unready="ac", status={"phase": "Waiting"}),
        database("a", enablePDB=False),
        database("a", nodeMaintenanceWindow={"inProgress": True}),
        database("", instances=2),
    ],
)
def test_a_whole_or_sleeping_database_a_sick_replica_and_accepted_downtime_let_the_node_go(subject):
    assert judged(subject) == ""


def test_the_last_replica_stays_while_the_primarys_node_is_out():
    assert judged(database(), "b", away={"a"}).startswith("waits: its instance 0 is on a")
    assert judged(database(), "b", away={"a"}, staying_away={"a"}).startswith("refused")
    assert judged(database(["a", ""], unready=[""]), staying_away={"b"}).startswith("refused")


def test_a_primary_that_could_not_switch_over_is_refused():
    assert "never switches over" in judged(database(), cordoned_by_hand={"b"})
    assert judged(database(), "b", cordoned_by_hand={"a"}) == ""


def synchronous(number, **more):
    return {"synchronous": {"method": "any", "number": number, **more}}


@pytest.mark.parametrize(
    ("subject", "hangs"),
    [
        (database("ab", postgresql=synchronous(1)), True),
        (database("bac", postgresql=synchronous(2, dataDurability="required")), True),
        (database("aab", postgresql=synchronous(1)), True),
        (database("ab", postgresql=synchronous(2, standbyNamesPre=["far"])), True),
        (database("ab", postgresql=synchronous(1), replica={"primary": "db", "source": "far"}), True),
        (database("abc", postgresql=synchronous(1)), False),
        (database("ab", postgresql=synchronous(1, dataDurability="preferred")), False),
        (database("ab", postgresql=synchronous(1, standbyNamesPost=["far"])), False),
        (database("ab", postgresql=synchronous(1), replica={"enabled": True}), False),
        (database("ab", postgresql=synchronous(1), replica={"primary": "far", "source": "far"}), False),
        (database("ab", minSyncReplicas=1, maxSyncReplicas=1), False),
        (database("ba", unready="a", postgresql=synchronous(1)), False),
    ],
)
def test_a_node_without_which_commits_would_hang_needs_downtime(subject, hangs):
    assert judged(subject) == (f"refused: {databases.COMMITS_HANG}" if hangs else "")
    assert judged(subject, allows_downtime=True) == judged(subject, "z") == ""


@pytest.mark.parametrize("version", ["1.25.4", "1.27.4", "1.28.2", "1.29.0", "dev", ""])
def test_a_new_ca_is_refused_only_where_a_pod_that_keeps_the_old_one_must_switch_over(version):
    assert list(ca_problems(database(version=version)))
    assert not list(ca_problems(database("a", version=version)))
    assert not list(ca_problems(database("", version=version, instances=2)))


@pytest.mark.parametrize("version", ["1.28.3", "1.28.10", "1.29.1", "1.30.0-rc1", "1.30.0"])
def test_later_releases_follow_a_new_ca(version):
    assert not list(ca_problems(database(version=version)))
