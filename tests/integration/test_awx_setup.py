"""What configure-awx.yml gives the awx.awx modules. No AWX server is involved."""

import json
import subprocess
from typing import get_args

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._inventory.one_run import FOR_ONE_RUN
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.cluster import Override
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.awx import EXAMPLE, PREFIX, configure, injected, recording_playbook
from support.lab import BIN
from support.offline import VARIABLES
from support.paths import ROOT
from support.project import Project

# They write files that must be kept, which a job cannot do.
NEED_A_CHECKOUT = {"adopt", "import_talhelper", "import_topf", "init", "render", "rotate", "secrets"}
READ_ONLY = {"validate", "artifacts", "status", "diagnose", "versions", "backup", "discover", "credentials"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, cluster="prod", in_process=True)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("awx"), cluster="prod", in_process=True)
    project.write("secrets.yaml", "the bundle")
    project.write("linkerd-trust-anchor.pem", "the anchor")
    keys = {f"{name}_key_file": str(project.write(name, f"the {name} key")) for name in ("sops", "snapshot")}
    return configure(project, **keys, other_credentials=["Vault"])


def questions(template):
    return {question["variable"]: question for question in template.get("survey_spec", {}).get("spec", ())}


def run(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_modules_get_only_arguments_that_they_take(objects, project):
    fleet = configure(project, "configure-fleet.yml")
    objects = {module: calls | fleet.get(module, {}) for module, calls in objects.items()}
    documented = json.loads(run(BIN / "ansible-doc", "--json", *(PREFIX + module for module in objects)))

    def check(arguments, options):
        by_name = {name: option for key, option in options.items() for name in (key, *option.get("aliases", ()))}
        assert {key for key, option in options.items() if option.get("required")} <= set(arguments)
        for name, value in arguments.items():
            option = by_name[name]
            assert "choices" not in option or value in option["choices"]
            for item in (value if isinstance(value, list) else [value]) if "suboptions" in option else ():
                check(item, option["suboptions"])

    assert len(objects) == 5
    for module, calls in objects.items():
        for arguments in calls.values():
            check(arguments, documented[PREFIX + module]["doc"]["options"])


def test_every_playbook_that_can_run_in_a_job_has_a_template_and_a_wrapper(objects):
    playbooks = {path.stem for path in (ROOT / "playbooks").glob("[!_]*.yml")}
    used = {template["playbook"] for template in objects["job_template"].values()}
    assert used == {f"playbooks/{name}.yml" for name in playbooks - NEED_A_CHECKOUT}
    run(BIN / "ansible-playbook", "--syntax-check", *(EXAMPLE / name for name in used), EXAMPLE / "configure-awx.yml")


def test_every_order_and_consent_is_asked_for(objects):
    asked = {variable for template in objects["job_template"].values() for variable in questions(template)}
    assert FOR_ONE_RUN - asked == {"talos_paused", "talos_rotate"}
    assert asked <= set(PRESETS.schema.names)


def test_every_job_that_changes_a_cluster_takes_every_override_and_a_limit(objects):
    for name, template in objects["job_template"].items():
        playbook = template["playbook"].removeprefix("playbooks/").removesuffix(".yml")
        assert template["ask_limit_on_launch"] is (playbook != "discover")
        if playbook not in {*READ_ONLY, "pause"} and name != "prod drift check":
            choices = questions(template)["talos_allow"]["choices"]
            assert choices == list(get_args(Override)), "run `make generate`"


def test_every_choice_and_a_blank_answer_are_accepted(objects):
    asked = {name: each for job in objects["job_template"].values() for name, each in questions(job).items()}
    for variable, question in asked.items():
        for answer in (*question.get("choices", ()), ""):
            settings = parse_variables(PRESETS.schema.cluster, {**VARIABLES, variable: answer})
            assert not answer or answer in getattr(settings, variable.removeprefix("talos_"))


def test_the_workflow_asks_what_its_upgrade_asks_and_no_schedule_needs_an_answer(objects):
    (workflow,) = objects["workflow_job_template"].values()
    assert questions(workflow) == questions(objects["job_template"]["prod upgrade"])
    for schedule in objects["schedule"].values():
        assert not questions(objects["job_template"][schedule["unified_job_template"]])


def test_every_run_stores_the_secrets_anew_and_jobs_get_only_those_that_they_need(objects):
    assert [credential["update_secrets"] for credential in objects["credential"].values()] == [True] * 4
    templates = objects["job_template"]
    assert all(template["credentials"][-1] == "Vault" for template in templates.values())
    assert templates["prod validate"]["credentials"] == ["Vault"]
    holders = [name for name, template in templates.items() if "prod snapshot key" in template["credentials"]]
    assert holders == ["prod verify backup", "prod restore"]


def test_jobs_get_each_secret_under_the_name_that_reads_it(objects, tmp_path):
    ours = {**objects, "job_template": {"all": {"credentials": list(objects["credential"])}}}
    variables, environment = injected(ours, "all", tmp_path)
    assert variables == {
        "talos_secrets": "the bundle",
        "talos_backup_identity": "the snapshot key",
        "talos_linkerd_trust_anchor": "the anchor",
    }
    assert environment == {"SOPS_AGE_KEY_FILE": str(tmp_path / "prod SOPS key")}
    assert (tmp_path / "prod SOPS key").read_text() == "the sops key"


def test_the_bundle_is_sought_under_the_working_directory(project):
    project.fail(recording_playbook(project)).says(f"{project.cluster_dir}/secrets.yaml is no file")


def test_a_bundle_under_sops_needs_a_key_and_its_decrypted_copy_is_not_stored(project):
    project.write("secrets.sops.yaml", "")
    project.fail(recording_playbook(project)).says("Jobs need a key for secrets.sops.yaml")
    project.fail(recording_playbook(project), sops_key_file="key.txt").says("key.txt is not the absolute path")
    project.write("secrets.yaml", "an outdated copy")
    key_file = str(project.write("key.txt", "the key"))
    objects = configure(project, sops_key_file=key_file, jobs=[{"name": "site", "playbook": "site"}])
    assert list(objects["credential"]) == objects["job_template"]["prod site"]["credentials"] == ["prod SOPS key"]
