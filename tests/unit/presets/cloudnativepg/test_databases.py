import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.judging import Question
from ansible_collections.bronze.talos.plugins.module_utils._presets.cloudnativepg import databases
from ansible_collections.bronze.talos.plugins.module_utils._presets.cloudnativepg.databases import Database, Instance


def database(nodes="ab", unready="", status=None, **spec):
    """The first instance is the primary."""
    status = {"currentPrimary": "0", "targetPrimary": "0", "phase": databases.HEALTHY, **(status or {})}
    cluster = {
        "metadata": {"name": "db", "namespace": "x"},
        "spec": {"instances": len(nodes), **spec},
        "status": status,
    }
    return Database(cluster, [Instance(str(number), node, node not in unready) for number, node in enumerate(nodes)])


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
