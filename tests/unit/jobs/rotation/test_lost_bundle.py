"""After any step of a rotation, either bundle alone leads the nodes to configs that one bundle renders."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import lost_bundle
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.edits import Level, edited
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.progress import Progress
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import Bundles
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.steps import plan_steps
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import PLACES, Bundle
from support.offline import PaperCluster, bundle_text

STEPS = plan_steps(PLACES, overlaps=True)
NAMES = [step.name for step in STEPS]
ROLES = {"cp1": "controlplane", "w1": "worker"}


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    cluster = PaperCluster(tmp_path_factory.mktemp("paper"))
    session = cluster.context().session
    fresh, later = (Bundle.parse(bundle_text(number), "fresh") for number in (1, 2))
    bundles = Bundles.replacing(session.bundle, fresh, PLACES)
    progress = Progress(request=["all"], bundles="", overlaps=True)
    progress.describe(bundles)
    before = {host: cluster.render(host) for host in ROLES}
    return SimpleNamespace(session=session, bundles=bundles, progress=progress, before=before, later=later)


def after(configs, bundles, steps):
    for step in steps:
        configs = {
            host: edited(config, bundles, step.levels) if ROLES[host] in step.roles else config
            for host, config in configs.items()
        }
    return configs


def finished_with(paper, monkeypatch, recover, known, last_step):
    """The bundles that `recover` finds after that step, and the nodes' configs after the remaining steps."""
    done = STEPS[: NAMES.index(last_step) + 1]
    configs = after(paper.before, paper.bundles, done)
    progress = paper.progress.model_copy(update={"finished": [step.name for step in done]}, deep=True)
    monkeypatch.setattr(lost_bundle, "_configs", lambda *_: list(configs.values()))
    monkeypatch.setattr(lost_bundle, "fresh_bundle", lambda _: paper.later)
    bundles = recover(paper.session, known, progress, [])
    assert bundles.secrets == list(PLACES)
    return bundles, after(configs, bundles, [step for step in STEPS if step.name not in progress.finished])


def assert_same(configs, wanted):
    assert {host: compare(configs[host], wanted[host]) for host in ROLES} == {host: [] for host in ROLES}


@pytest.mark.parametrize("last_step", ["accept", "switch"])
def test_a_lost_new_bundle_that_no_node_uses_is_taken_out_again(paper, monkeypatch, last_step):
    bundles, configs = finished_with(paper, monkeypatch, lost_bundle.with_lost_new, paper.bundles.old, last_step)
    assert bundles.new is paper.bundles.old
    assert_same(configs, paper.before)


@pytest.mark.parametrize("last_step", ["issue", "trustd", "drop", "etcd accept", "etcd issue", "discovery"])
def test_a_lost_new_bundle_that_is_in_use_is_recovered_from_the_nodes(paper, monkeypatch, last_step):
    bundles, configs = finished_with(paper, monkeypatch, lost_bundle.with_lost_new, paper.bundles.old, last_step)
    assert Bundle.parse(bundles.new.text, "recovered").data == bundles.new.data
    assert bundles.new.talos_ca.pem == paper.bundles.new.talos_ca.pem
    assert (bundles.new.fingerprint == paper.bundles.new.fingerprint) is (last_step == "discovery")
    assert_same(configs, after(paper.before, bundles, STEPS))


@pytest.mark.parametrize("last_step", ["switch", "issue", "rejoin", "drop", "etcd accept", "etcd issue"])
def test_the_new_bundle_alone_finishes_the_rotation(paper, monkeypatch, last_step):
    _, configs = finished_with(paper, monkeypatch, lost_bundle.with_lost_old, paper.bundles.new, last_step)
    assert_same(configs, after(paper.before, paper.bundles, STEPS))


def test_an_old_bundle_without_its_encryption_key_does_not_pass_for_whole(paper, monkeypatch):
    bundles = Bundles.replacing(paper.bundles.old, paper.later, ["secretbox"])
    progress = Progress(request=["secretbox"], bundles="", overlaps=True)
    progress.describe(bundles)
    for level, is_partial in ((Level.ISSUE, False), (Level.DROP, True)):
        configs = [edited(paper.before["cp1"], bundles, {"secretbox": level})]
        monkeypatch.setattr(lost_bundle, "_configs", lambda *_, configs=configs: configs)
        assert lost_bundle.with_lost_old(paper.session, bundles.new, progress, []).old.is_partial is is_partial


def test_the_record_gets_no_secret(paper):
    stored = paper.progress.model_dump_json()
    for bundle in (paper.bundles.old, paper.bundles.new):
        data = bundle.data
        keys = [pair["key"] for pair in data["certs"].values()]
        secrets = [*keys, *data["secrets"].values(), *data["cluster"].values(), data["trustdinfo"]["token"]]
        assert [each for each in secrets if each in stored] == []


def test_certificates_in_the_record_are_trusted_only_with_the_other_bundles_signature(paper):
    parts = paper.progress.new
    assert parts.is_signed_for(paper.bundles.old)
    assert not parts.is_signed_for(paper.later)
    forged = parts.model_copy(deep=True)
    forged.values["certs"]["os"]["crt"] = paper.later.data["certs"]["os"]["crt"]
    assert not forged.is_signed_for(paper.bundles.old)
