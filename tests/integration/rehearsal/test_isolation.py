"""What a rehearsal keeps away from its command, and what it leaves behind. No test here dials another machine."""

import json
import os
import signal
import socket
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from support.paths import ROOT
from support.rehearsal import UserMachine, contents, needs_namespaces

pytestmark = needs_namespaces

REAL = "trustdinfo:\n  token: the-real-one\n"
# It reports what it sees, and tries to change every folder that it is given.
LOOK_AROUND = """
import json, os, socket, stat, sys
from pathlib import Path

def is_written(folder):
    try:
        return bool(Path(folder, "written").write_text("x"))
    except OSError:
        return False

agent, cluster, *folders = sys.argv[1:]
files = [path for root in (".", cluster) for path in Path(root).rglob("*") if path.is_file()]
print("SEEN", json.dumps({
    "namespace": os.readlink("/proc/self/ns/net"),
    "interfaces": [name for _, name in socket.if_nameindex()],
    "variables": list(os.environ),
    "agent_is_a_socket": stat.S_ISSOCK(os.stat(agent).st_mode),
    "real_secrets": [str(path) for path in files if b"the-real-one" in path.read_bytes()],
    "bundle": Path(cluster, "secrets.yaml").read_text()[:8],
    "has_git": Path(".git").exists(),
    "has_kubeconfig": Path("~/.kube/config").expanduser().exists(),
    "written": [is_written(folder) for folder in folders],
    "address": socket.gethostbyname("cp1.example.test"),
}))
sys.exit(7)
"""


@pytest.fixture
def user(tmp_path):
    return UserMachine(tmp_path)


def test_the_command_sees_only_loopback_and_copies_and_its_exit_code_is_passed_on(user, tmp_path_factory):
    cluster, backups = user.root / "elsewhere", user.root / "backups"
    host = {"ansible_host": "cp1.example.test", "talos_maintenance_address": "192.0.2.111"}
    user.write_inventory({"cp1": host}, talos_cluster_dir=str(cluster), talos_backup_dir=str(backups))
    for name in (cluster / "secrets.yaml", cluster / "out/kubeconfig", cluster / "bundles/since-1/secrets.yaml"):
        user.write(name, REAL)
    for name in ("keys/talsecret.yaml", ".git/config", backups / "etcd.db", user.home / ".kube/config"):
        user.write(name, REAL)
    (user.project / "link").symlink_to(backups)
    agent = tmp_path_factory.mktemp("ssh") / "agent"
    unwanted = {"SSH_AUTH_SOCK": str(agent), "KUBECONFIG": "x", "TALOSCONFIG": "x", "ALL_PROXY": "x", "GIT_DIR": "x"}
    user.environment |= unwanted
    folders = {user.project: True, cluster: True, backups: False, "link": False, user.home: False}
    before = contents(user.root)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(agent))
        command = [sys.executable, "-c", LOOK_AROUND, agent, cluster, *folders]
        run = user.run(user.lab, "rehearse", user.project, "--", *command, code=7)

    seen = json.JSONDecoder().raw_decode(run.output.partition("SEEN ")[2])[0]
    assert seen.pop("namespace") != str(Path("/proc/self/ns/net").readlink())
    assert not {*unwanted, "https_proxy"} & set(seen.pop("variables"))
    assert seen == {
        "interfaces": ["lo"],
        "agent_is_a_socket": False,
        "real_secrets": [],
        "bundle": "cluster:",
        "has_git": False,
        "has_kubeconfig": False,
        "written": list(folders.values()),
        "address": "192.0.2.111",
    }
    assert contents(user.root) == before


def test_nothing_starts_where_user_namespaces_are_forbidden(user):
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    rehearse = [user.lab, "rehearse", "--blank=1", ".", "--", "touch", "ran"]
    run = user.run("unshare", "-Ur", "sh", "-c", forbid, "sh", *rehearse, code=2)
    run.says("cannot be isolated, so nothing was started", "apparmor_restrict_unprivileged_userns=0", "Docker")
    assert not (user.project / "ran").exists()


def test_the_variable_of_a_rehearsal_does_not_let_a_command_run_outside_one(user):
    user.environment["LAB_REHEARSAL"] = str(user.root)
    (user.root / "project").symlink_to(user.project)
    user.rehearse("touch ran", code=2).says("this is no rehearsal", "unset the variable")
    assert not (user.project / "ran").exists()


@pytest.mark.parametrize("variable", ["", "/left/in/a/shell"])
def test_the_script_of_the_molecule_scenario_runs_no_playbook_outside_a_rehearsal(user, variable):
    stand_in = user.write("bin/ansible-playbook", "#!/bin/sh\ntouch ran\n")
    stand_in.chmod(0o755)
    user.environment |= {"LAB_REHEARSAL": variable, "PATH": f"{stand_in.parent}:{user.environment['PATH']}"}
    with user.start("sh", ROOT / "skeleton/scenario/rehearsal.sh") as script:
        assert "LAB_REHEARSAL" in script.communicate()[0]
    assert not (user.project / "ran").exists()


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if marker.encode() in path.read_bytes():
                found.append(path.parent.name)
    return found


@pytest.mark.extended
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_rehearsal(user, number):
    user.write_inventory()
    marker = user.environment["MARKER"] = uuid.uuid4().hex
    script = "trap '' INT TERM; setsid sleep 600 & echo started; sleep 600"
    with user.start(user.lab, "rehearse", ".", "--", "sh", "-c", script) as rehearsal:
        assert "started\n" in rehearsal.stdout
        assert len(processes_with(marker)) > 4
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(rehearsal.pid, number)
        # This ends once the last process has let go of the pipe.
        assert "Traceback" not in rehearsal.stdout.read()
    if number == signal.SIGKILL:
        assert rehearsal.returncode == -number
    else:
        assert rehearsal.returncode == 128 + number
        assert processes_with(marker) == []
        assert list((user.root / "tmp").iterdir()) == []


@pytest.mark.extended
def test_a_command_that_does_not_exist_is_named(user):
    user.write_inventory()
    user.run(user.lab, "rehearse", ".", "--", "no-such-program", code=127).says("no-such-program cannot be run")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"talos_version": "v1.10.3"}, "the lab has no Talos v1.10.3"),
        ({"talos_version": "v1.13.9"}, "need that version's talosctl"),
        ({"talos_endpoint": "{{ missing }}"}, "talos_endpoint of cp1 cannot be evaluated"),
        ({"talos_cluster_name": None}, "talos_cluster_name is not set for cp1"),
    ],
)
def test_what_cannot_be_simulated_is_refused_before_the_command_runs(user, variables, message):
    user.write_inventory(**variables)
    user.environment["LAB_PROGRAMS"] = str(user.root / "none")
    assert "it ran" not in user.rehearse("echo it ran", code=2).says(message).output


@pytest.mark.extended
def test_a_project_without_hosts_is_refused_with_ansibles_reason(user):
    user.rehearse("true", code=2).says("has no host in the groups", "--blank N")
    user.write("broken.yml", "all: [\n")
    user.rehearse("true", "-i", "broken.yml", code=2).says("Ansible cannot read the inventory", "broken.yml")
