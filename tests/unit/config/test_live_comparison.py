"""A node's config may be spelt otherwise than talosctl spells it, and that is no difference."""

import os
from unittest.mock import patch

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import Talosctl
from ansible_collections.bronze.talos.plugins.module_utils._config import paths
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare, compare_with_live, reencoded
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.lab import BIN

CONFIG = """\
version: v1alpha1
machine:
  type: worker
  sysctls: {{net.ipv4.ip_forward: 1}}
  nodeLabels: {{rack: {rack}}}
---
apiVersion: v1alpha1
kind: LinkConfig
name: eth0
addresses: [{{address: 192.0.2.{host}/24}}]
---
apiVersion: v1alpha1
kind: WatchdogTimerConfig
device: /dev/watchdog0
timeout: 60s
"""


@pytest.fixture
def talosctl():
    return Talosctl({"PATH": f"{BIN}{os.pathsep}{os.defpath}"})


def by_hand(rack="a", host=1):
    return MachineConfig(CONFIG.format(rack=rack, host=host))


def places(differences):
    return [paths.show(difference.path) for difference in differences]


def test_only_a_change_in_meaning_is_a_difference_in_any_document(talosctl):
    rendered = reencoded(talosctl, by_hand(rack="b", host=2))
    assert {"WatchdogTimerConfig.timeout", "machine.nodeLabels.rack"} < set(places(compare(by_hand(), rendered)))

    found = compare_with_live(talosctl, by_hand(), rendered)

    assert places(found) == ["machine.nodeLabels.rack", "LinkConfig/eth0.addresses"]
    assert found == compare(reencoded(talosctl, by_hand()), rendered)


def test_nodes_that_differ_only_in_untouched_documents_share_one_run_of_talosctl(talosctl):
    text = reencoded(talosctl, by_hand()).text
    nodes = [text.replace("192.0.2.1", f"192.0.2.{host}") for host in (1, 2, 3)]

    with patch.object(talosctl, "patch", wraps=talosctl.patch) as runs:
        for live in nodes:
            rendered = MachineConfig(live.replace("rack: a", "rack: b"))
            assert places(compare_with_live(talosctl, MachineConfig(live), rendered)) == ["machine.nodeLabels.rack"]

    assert runs.call_count == 1
