"""Every way into the collection tells an older ansible-core what it needs."""

import subprocess
import sys
from importlib import import_module

import pytest
from ansible.errors import AnsibleError

from ansible_collections.bronze.talos.plugins.filter import redact
from ansible_collections.bronze.talos.plugins.plugin_utils import _ansible_version
from support.offline import PaperCluster

COLLECTION = "ansible_collections.bronze.talos.plugins"
MESSAGE = "needs ansible-core 2.19 or later, and this is 2.18.9"


@pytest.fixture
def old_ansible(monkeypatch):
    monkeypatch.setattr(_ansible_version, "__version__", "2.18.9")


@pytest.mark.parametrize(
    ("version", "is_supported"), [("2.9.27", False), ("2.18.9", False), ("2.19.0rc1", True), ("2.22.0.dev0", True)]
)
def test_versions_are_compared_as_ansible_compares_them(monkeypatch, version, is_supported):
    monkeypatch.setattr(_ansible_version, "__version__", version)
    assert _ansible_version.is_supported() is is_supported


@pytest.mark.usefixtures("offline_memo")
def test_a_playbook_fails_with_the_version_needed(tmp_path, request):
    cluster = PaperCluster(tmp_path)
    # Ansible keeps the plugins that it loads, so later tests need them loaded under the real version.
    cluster.run("secrets")
    request.getfixturevalue("old_ansible")
    cluster.fail("secrets").says(MESSAGE)


@pytest.mark.usefixtures("old_ansible")
def test_a_filter_and_the_callback_fail_with_the_version_needed(monkeypatch):
    with pytest.raises(AnsibleError, match=MESSAGE):
        redact.FilterModule().filters()["redact"]("text")
    monkeypatch.delitem(sys.modules, f"{COLLECTION}.callback.progress", raising=False)
    with pytest.raises(AnsibleError, match=MESSAGE):
        import_module(f"{COLLECTION}.callback.progress")


def test_an_action_plugin_loads_without_what_only_a_newer_ansible_core_and_python_have():
    script = f"""
import contextlib, datetime, ansible.plugins.action, ansible.release, ansible.template
ansible.release.__version__ = "2.17.14"
del ansible.template.trust_as_template, contextlib.chdir, datetime.UTC
import {COLLECTION}.action.talos_plan
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
