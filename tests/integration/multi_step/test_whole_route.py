"""One command takes a cluster with a volume to the inventory's versions, across a pause and a closed window."""

from dataclasses import replace
from datetime import timedelta

import pytest

from support.hooks import watch_hooks, write_hooks
from support.interruptions.clusters import CILIUM, SINGLE_NODE, STORAGE
from support.lab import IN_MEMORY, needs_talosctl
from support.routes import NEW, OLD, snapshots, steps_begun, versions

pytestmark = pytest.mark.long

ALWAYS_OPEN = {"start": "0 * * * *", "duration": "2h"}


def closing_window(now):
    """Return a daily window that is open for one or two minutes more, and the time at which it closes."""
    opened = now.replace(second=0, microsecond=0)
    return {"start": f"{opened.minute} {opened.hour} * * *", "duration": "2m"}, opened + timedelta(minutes=2)


def once(action):
    """Return a function for `watch_hooks` that acts when the run's first node is back."""
    due = [action]

    def at_hook(moment, host):
        if moment == "after" and due:
            due.pop()()

    return at_hook


def assert_at_rest(cluster):
    assert (cluster.cordoned(), cluster.out_of_service(), cluster.is_locked()) == (set(), set(), False)
    cluster.wait_for_volumes()
    assert cluster.lab.audit() == []


@pytest.mark.parametrize(
    ("shape", "wanted", "route"),
    [
        pytest.param(
            replace(OLD, replicas=("cp1", "w1")).but(**SINGLE_NODE.variables, talos_schedule_on_controlplanes=True),
            # The only control plane takes the API down with it.
            {**NEW, "talos_allow": ["multi_step", "downtime"]},
            ["Talos v1.12", "Kubernetes v1.34", "Kubernetes v1.35"],
            id="Talos 1.11 to 1.12",
        ),
        pytest.param(
            replace(STORAGE, controlplanes=3, variables=CILIUM),
            {"talos_version": "v1.14.0", "talos_kubernetes_version": "v1.36.2", "talos_allow": ["multi_step"]},
            ["Talos v1.13", "Talos v1.14", "Kubernetes v1.35", "Kubernetes v1.36"],
            id="Talos 1.12 to 1.14",
            marks=[needs_talosctl(13, 14), pytest.mark.extended],
        ),
    ],
)
def test_a_route_goes_on_after_a_pause_and_a_closed_window(tmp_path, shape, wanted, route):
    with shape.built(tmp_path, IN_MEMORY) as cluster:
        lab, project = cluster.lab, cluster.project
        if shape.controlplanes == 1:
            lab.expect("quorum-lost")
        project.set(**wanted, **write_hooks(project), talos_windows=[ALWAYS_OPEN])
        cluster.new_writes()

        paused = watch_hooks(cluster, once(lambda: cluster.module("talos_pause")), "upgrade")
        paused.says("it is paused")
        assert len(steps_begun(paused)) == 1
        assert len({talos for talos, _ in versions(cluster)}) == 2
        assert_at_rest(cluster)

        cluster.module("talos_pause", talos_paused=False)
        window, closes = closing_window(lab.clock.now())
        project.set(talos_windows=[window])

        def let_the_window_close():
            lab.clock.sleep(max((closes - lab.clock.now()).total_seconds(), 0))

        late = watch_hooks(cluster, once(let_the_window_close), "upgrade")
        late.says("talos_windows", "left for the next run")
        assert not any(title.startswith("Kubernetes") for title in steps_begun(late))
        assert_at_rest(cluster)

        project.set(talos_windows=[ALWAYS_OPEN])
        last = project.run("upgrade")
        begun = [title.split() for run in (paused, late, last) for title in steps_begun(run)]
        assert list(dict.fromkeys(f"{words[0]} {words[-1].rpartition('.')[0]}" for words in begun)) == route
        assert versions(cluster) == {(wanted["talos_version"], wanted["talos_kubernetes_version"])}
        assert len(snapshots(cluster)) >= len(route)
        # Each node went down once for each version of Talos.
        talos_steps = sum(step.startswith("Talos") for step in route)
        assert sorted(cluster.restarted()) == sorted([*cluster.rows()] * talos_steps)
        assert not cluster.module("talos_plan")["differs"]
        assert_at_rest(cluster)
