"""A route is killed after each of its writes, and the same command has to finish it."""

from dataclasses import replace
from itertools import groupby

import pytest

from support.interruptions.clusters import CILIUM, Shape
from support.interruptions.scenarios import NO_QUORUM, Scenario
from support.interruptions.stories import Story
from support.interruptions.sweep import sweep
from support.lab import needs_talosctl
from support.routes import FOLLOW, NEW, OLD, follow_route

pytestmark = [pytest.mark.extended, pytest.mark.long]


class RouteScenario(Scenario):
    modules = staticmethod(follow_route)


class Route(Story):
    def end_state(self, cluster, calls):
        restarted = (call["host"] for call in calls if call["rpc"] in ("Upgrade", "Reboot"))
        return super().end_state(cluster, calls) | {"order": [host for host, _ in groupby(restarted)]}

    def without_repeated_work(self, state):
        """These two follow from a kill in any upgrade from Talos 1.13 on, where the install is a call of its own."""
        for key, entry in state["record"].items():
            if key.startswith("node."):
                # An image that was armed in an earlier boot no longer counts.
                entry["armed"] = None
        # If the record cannot tell whether the install has happened, a plain reboot shows it.
        reboots = [each for each in state["disruptions"] if each.startswith("Reboot")]
        if len(reboots) == len(set(reboots)) + 1:
            state["disruptions"].remove(max(reboots, key=reboots.count))
        return state


def route(name, shape, wanted, expected, marks=()):
    return pytest.param(
        RouteScenario(name, "upgrade", shape, Route(**wanted), FOLLOW, expected, NO_QUORUM), id=name, marks=marks
    )


@pytest.mark.parametrize(
    "scenario",
    [
        route(
            "talos and two kubernetes",
            replace(OLD, workers=0),
            NEW,
            {"kubernetes": {"v1.35.2"}, "disruptions": ["Upgrade cp1"]},
        ),
        route(
            "two talos",
            Shape(),
            {"talos_version": "v1.14.0"},
            {
                "talos": {"cp1": "v1.14.0", "w1": "v1.14.0"},
                "order": ["cp1", "w1", "cp1", "w1"],
                "disruptions": ["Reboot cp1", "Reboot w1", "Upgrade cp1", "Upgrade w1"],
            },
            marks=needs_talosctl(13, 14),
        ),
        route(
            "cilium and kubernetes",
            Shape(workers=0, variables=CILIUM).but(talos_cilium_version="1.19.90", talos_cilium_sha256=None),
            {"talos_cilium_version": "1.20.90", "talos_kubernetes_version": "v1.35.2"},
            {"kubernetes": {"v1.35.2"}},
        ),
    ],
)
def test_the_same_command_finishes_a_killed_route(scenario, tmp_path):
    sweep(scenario, tmp_path)
