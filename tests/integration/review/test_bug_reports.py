"""What a user sees of an exception that no code expected."""

import json

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base import errors
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import Session
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site import bundle_file
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from support.offline import PaperCluster, bundle_text
from support.paths import ROOT

pytestmark = pytest.mark.usefixtures("offline_memo")

TASK = {"bronze.talos.talos_secrets": {}}
FRAME = "in ensure_bundle"


@pytest.fixture
def cluster(tmp_path):
    return PaperCluster(tmp_path)


@pytest.fixture
def token():
    return yaml.safe_load(bundle_text())["trustdinfo"]["token"]


@pytest.fixture
def leaking_bug(monkeypatch, token):
    def fail(_bundle):
        try:
            raise KeyError(token)
        except KeyError as error:
            raise ValueError(f"cannot use {token!r}") from error

    monkeypatch.setattr(Bundle, "talos_ca", property(fail))


def output_of(cluster, *options, **keywords):
    """`Project.run` would fail the test for the words of a bug report."""
    with cluster.start(cluster.play([TASK | keywords], hosts="cp1"), *options) as process:
        output, _ = process.communicate()
    assert process.returncode == 2, output
    return output


def line_of(words):
    lines = (ROOT / "plugins/module_utils/_jobs/site/bundle_file.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


@pytest.mark.parametrize(("helper", "error"), [(errors.certain, "LookupError"), (json.loads, "TypeError")])
def test_the_message_names_our_line_and_not_the_helper_or_library_that_raised(cluster, monkeypatch, helper, error):
    cluster.cluster_dir.joinpath("secrets.yaml").unlink()
    monkeypatch.setattr(bundle_file, "require_durable", lambda *_: helper(None))
    place = f"module_utils/_jobs/site/bundle_file.py, line {line_of('require_durable(')}"
    output = output_of(cluster)
    assert f"This is a bug in bronze.talos. {error} in {place}:" in output
    assert FRAME not in output


@pytest.mark.usefixtures("leaking_bug")
@pytest.mark.parametrize("callback", ["default", "bronze.talos.progress"])
def test_the_setting_display_traceback_shows_it_masked(cluster, token, callback):
    cluster.environment |= {"ANSIBLE_DISPLAY_TRACEBACK": "error", "ANSIBLE_STDOUT_CALLBACK": callback}
    output = output_of(cluster)
    assert (FRAME in output, "KeyError: '<redacted>'" in output, token in output) == (True, True, False), output


@pytest.mark.usefixtures("leaking_bug")
@pytest.mark.parametrize("no_log", [False, True])
def test_verbosity_shows_it_masked_unless_the_task_has_no_log(cluster, token, no_log):
    output = output_of(cluster, "-vvv", no_log=no_log)
    assert (FRAME in output, token in output) == (not no_log, False), output


def test_a_bug_while_a_task_cleans_up_is_masked_too(cluster, monkeypatch, token):
    monkeypatch.setattr(Session, "close", lambda _session: {}[token])
    output = output_of(cluster)
    assert ("This is a bug in bronze.talos. KeyError" in output, token in output) == (True, False), output


def test_a_secret_is_masked_as_an_exception_quotes_it():
    redactor, secret = Redactor(), """it's "walnut\\grove" again"""
    redactor.learn_values([secret])
    assert redactor.mask(str(KeyError(secret))) == "'<redacted>'"
