"""ansible-playbook inside the test's process, compared with the real command."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from ansible_collections.bronze.talos.plugins.module_utils._clients.processes import is_running
from support.offline import PaperCluster

OWN_PLAYBOOK = """
- hosts: all
  gather_facts: false
  connection: local
  vars: {ansible_python_interpreter: "{{ ansible_playbook_python }}"}
  handlers:
    - {name: Handle, debug: {msg: "handled on {{ inventory_hostname }}"}}
  tasks:
    - name: Use each host's values in a block
      environment: {OWNER: "{{ inventory_hostname }}"}
      ignore_errors: "{{ inventory_hostname == 'w1' }}"
      block:
        - {command: printenv OWNER FROM_PROJECT, register: printed, notify: Handle, when: inventory_hostname != 'w2'}
        - debug: {msg: "{{ printed.stdout_lines | default('skipped') }} {{ from_group }} {{ hidden }} {{ extra }}"}
        - {fail: {msg: "no {{ inventory_hostname }}"}, when: inventory_hostname != 'cp1'}
      rescue:
        - debug: {var: ansible_failed_result.msg}
      always:
        - {assert: {that: item > 0}, loop: [1, 2], loop_control: {label: "{{ inventory_hostname }}-{{ item }}"}}
    - {copy: {dest: "{{ playbook_dir }}/copied", content: "text\\n"}, run_once: true}
    - {debug: {msg: "{{ undefined_name }}"}, when: inventory_hostname == 'w2'}
- hosts: nobody
"""
STEPS = [{"debug": {"msg": "first"}}, {"debug": {"msg": "second"}}]


@pytest.fixture
def project(tmp_path):
    project = PaperCluster(tmp_path / "project")
    vault = VaultLib([("default", VaultSecret(b"sesame"))])
    files = {
        "own.yml": OWN_PLAYBOOK,
        "password": "sesame",
        "vaulted.yml": vault.encrypt("hidden: walnut").decode(),
        "group_vars/all.yml": "from_group: grouped",
    }
    (project.directory / "group_vars").mkdir()
    for name, text in files.items():
        (project.directory / name).write_text(text)
    # With one fork and no buffer, the real command prints in a fixed order.
    project.environment |= {"FROM_PROJECT": "inherited", "ANSIBLE_FORKS": "1", "PYTHONUNBUFFERED": "1"}
    return project


def normalised(run):
    return run.code, re.sub(r"\d\d:\d\d:\d\d|\b\d+ s\b|ansible-local-\w+(/\w+)?", "*", run.output).splitlines()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["render", "-v", "--diff", "--limit", "w1,cp1"], 0),
        (["secrets", "--check", "--tags", "cni"], 2),
        (["own.yml", "--diff", "--vault-password-file=password", "-e@vaulted.yml", "-e", "extra=given"], 2),
        (["own.yml", "-e@vaulted.yml"], 1),
    ],
    ids=["render", "tags", "own tasks", "no password"],
)
@pytest.mark.extended
def test_two_runs_in_process_each_give_the_output_and_the_exit_code_of_the_real_command(
    project, tmp_path, command, code
):
    shutil.copytree(project.directory, tmp_path / "before")
    runs = []
    for in_process in (False, True, True):
        shutil.rmtree(project.directory)
        shutil.copytree(tmp_path / "before", project.directory)
        project.in_process = in_process
        runs.append(normalised(project.attempt(*command)))
    real, first, second = runs
    assert real[0] == code
    assert first == real
    assert second == real


def test_a_run_keeps_nothing_of_the_one_before_and_leaves_the_process_as_it_was(project):
    def process_state():
        return dict(os.environ), Path.cwd(), sys.stdout, signal.getsignal(signal.SIGINT), os.get_inheritable(1)

    before = process_state()
    names = ("extra", "from_group", "from_host", "hidden", "remembered", "ansible_check_mode", "ansible_verbosity")
    shown = " ".join(f"{name}={{{{ {name} | default('unset') }}}}" for name in names)
    play = project.play([{"debug": {"msg": shown}}, {"set_fact": {"remembered": 1, "cacheable": True}}], "w1")
    project.run(play, "--check", "-v", "--vault-password-file=password", "-e@vaulted.yml", extra="given").says(
        "extra=given from_group=grouped from_host=unset hidden=walnut remembered=unset",
        "ansible_check_mode=True ansible_verbosity=1",
    )
    (project.directory / "group_vars" / "all.yml").rename(project.directory / "group_vars" / "cp1.yml")
    (project.directory / "host_vars").mkdir()
    (project.directory / "host_vars" / "w1.yml").write_text("from_host: new")
    project.run(play).says(
        "extra=unset from_group=unset from_host=new hidden=unset remembered=unset",
        "ansible_check_mode=False ansible_verbosity=0",
    )
    project.fail(play, "-e@vaulted.yml").says("no vault secrets")
    assert process_state() == before
    assert list((project.home / ".ansible" / "tmp").iterdir()) == []


def test_check_mode_is_not_cached_with_a_playbook(project):
    bundle = project.cluster_dir / "secrets.yaml"
    for options, is_written in ((["--check"], False), ([], True), (["--check"], False)):
        bundle.unlink(missing_ok=True)
        project.run("secrets", *options)
        assert bundle.exists() == is_written


def test_the_projects_ansible_cfg_applies_to_its_runs_alone(project):
    config = project.directory / "ansible.cfg"
    config.write_text("[defaults]\nstdout_callback = bronze.talos.progress\n")
    del project.environment["ANSIBLE_STDOUT_CALLBACK"]
    assert "PLAY RECAP" not in project.run("secrets").says("Nothing changed.").output
    config.unlink()
    project.run("secrets").says("PLAY RECAP")


def test_a_setting_that_ansible_reads_only_on_import_is_refused(project):
    project.environment["ANSIBLE_STRATEGY"] = "free"
    with pytest.raises(AssertionError, match="DEFAULT_STRATEGY needs a real ansible-playbook"):
        project.run("secrets")


def test_a_started_run_stands_still_while_the_test_makes_another(project):
    with project.start(project.play(STEPS, "w1")) as process:
        assert any("first" in line for line in process.stdout)
        assert "FROM_PROJECT" not in os.environ
        project.run("secrets", "-v")
        assert process.poll() is None
        assert is_running(process.pid)
        rest, _ = process.communicate()
    assert process.returncode == 0
    assert "second" in rest
    assert "changed" not in rest.partition("PLAY RECAP")[0]


def test_a_killed_run_runs_no_rescue_or_always_section(project):
    def write(name):
        return [{"copy": {"dest": str(project.directory / name), "content": ""}, "delegate_to": "localhost"}]

    play = project.play([{"block": STEPS, "rescue": write("rescued"), "always": write("always")}], "w1")
    with project.start(play) as process:
        assert any("first" in line for line in process.stdout)
        os.killpg(process.pid, signal.SIGKILL)
        rest, _ = process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert "TASK" not in rest
    assert not is_running(process.pid)
    assert not (project.directory / "rescued").exists()
    assert not (project.directory / "always").exists()
