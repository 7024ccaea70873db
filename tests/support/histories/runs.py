"""One run of a playbook, and the rules by which it is judged."""

import json
import signal
from contextlib import suppress
from dataclasses import dataclass, field, replace

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from support.histories.checkouts import DISCARDING
from support.histories.world import WORKERS
from support.project import Run

WEIGHTS = {"site": 6, "upgrade": 4, "remove": 3, "evacuate": 2, "resume": 2, "reboot": 2}
WEIGHTS |= {"plan": 1, "status": 1, "backup": 1, "restore": 1}
WEIGHTS |= {"rollback": 2, "shutdown": 3, "startup": 2, "replace_disk": 2, "destroy": 1, "discover": 1}
READERS = ("plan", "status", "backup", "discover")
FOR_NAMED_NODES = ("remove", "evacuate", "resume", "reboot", "rollback", "shutdown", "replace_disk")
# A fault makes a run wait in vain, and a history has three minutes.
UNDER_A_FAULT, OTHERWISE = 15, 90
COVERED_BY_DOWNTIME = {"quorum lost", "reboot without a drain", "Ceph unavailable", "database without a primary"}
COVERED_BY_A_SHUTDOWN = {"quorum lost", "Ceph unavailable"}


@dataclass
class Command:
    playbook: str
    variables: dict = field(default_factory=dict)
    check: bool = False
    limit: list | None = None
    # After so many writes.
    kill: int = 0
    # Whether it runs with the cluster folder of the second checkout.
    by_teammate: bool = False
    # A Git command that is run in its checkout after so many progress lines.
    git: tuple = ()
    git_after: int = 0
    # After the kill, the same command is run again with an inventory that lacks this worker.
    rerun_without: str = ""

    @property
    def options(self):
        return [*["--check"] * self.check, *(["--limit", ",".join(self.limit)] if self.limit else [])]

    def __str__(self):
        words = [self.playbook, *self.options, *([json.dumps(self.variables)] if self.variables else [])]
        remarks = {
            "in the teammate's checkout": self.by_teammate,
            f"with git {' '.join(self.git)} after line {self.git_after}": self.git,
            f"to be killed after write {self.kill}": self.kill,
            f"and then run again without {self.rerun_without}": self.rerun_without,
        }
        return ", ".join([" ".join(words), *(remark for remark, applies in remarks.items() if applies)])


def draw_command(world, chance):
    weights = WEIGHTS | ({"rotate": 14, "upgrade": 10} if world.with_moves else {})
    if world.checkouts:
        weights["rotate"] = 30
    (playbook,) = chance.choices(list(weights), list(weights.values()))
    hosts = sorted(world.hosts())
    command = Command(playbook, check=chance.random() < 0.2)
    if chance.random() < 0.2:
        command.limit = sorted(chance.sample(hosts, len(hosts) // 2))
    if chance.random() < 0.3 and not command.check and playbook not in READERS:
        command.kill = chance.randrange(1, 25)
    if playbook in FOR_NAMED_NODES:
        # What was just edited is what a user works on next.
        edited = [host for host in command.limit or hosts if len(world.hosts()[host]) > 1]
        command.variables["talos_nodes"] = chance.choice([*(command.limit or hosts), *edited * 3])
    if playbook == "shutdown" and chance.random() < 0.4:
        command.variables = {"talos_confirm": "lab"}
    # With consent and for real, it can only be a history's end.
    if playbook == "destroy" and command.check:
        command.variables = {"talos_confirm": "lab"}
    if playbook == "rotate":
        secrets = chance.choice(["talos_ca", "talos_ca", "talos_ca,discovery", "tokens"])
        command.variables = {"talos_rotate": secrets, "talos_confirm": "lab"}
    if playbook == "upgrade" and world.with_moves and chance.random() < 0.7:
        command.variables = {"talos_confirm_contract": "v1.12"}
    if playbook == "discover":
        command.variables = {"talos_addresses": ",".join(world.machines)}
    if playbook in ("remove", "replace_disk"):
        command.variables["talos_confirm"] = command.variables["talos_nodes"]
    if playbook == "restore":
        with suppress(TalosError):
            snapshot = world.module("talos_backup", options={"directory": str(world.lab.directory / "vault")})["path"]
            command.variables = {"talos_snapshot": snapshot, "talos_confirm": "lab", "talos_allow": "downtime"}
    return command


def add_bad_luck(world, chance, command):
    """For the histories whose project is in Git."""
    command.by_teammate = chance.random() < 0.3
    if chance.random() < 0.5:
        command.git, command.git_after = chance.choice(DISCARDING), chance.randrange(1, 25)
    if command.playbook == "rotate" and not command.check and chance.random() < 0.5:
        command.kill = chance.randrange(5, 45)
    others = sorted(set(world.hosts(WORKERS)) - {command.variables.get("talos_nodes"), *(command.limit or ())})
    if command.kill and others and chance.random() < 0.6:
        command.rerun_without = chance.choice(others)


def judged_run(world, command):
    run = _judged_once(world, command)
    if run.code == -signal.SIGKILL and command.rerun_without:
        with world.without_host(command.rerun_without):
            return _judged_once(world, replace(command, kill=0, git=()))
    return run


def _judged_once(world, command):
    # `rotate` finds the cluster's bundle among the copies by itself.
    is_stale = world.checkouts and command.playbook != "rotate" and world.checkouts.is_stale(command.by_teammate)
    plan = _plan(world) if command.playbook in ("site", "upgrade") and not command.check else None
    if command.playbook == "startup":
        world.lift_faults()
    harms, footprint, writes = len(world.lab.audit()), _footprint(world), world.lab.command("writes")
    world.new_writes()

    run = _execute(world, command)

    calls = [call for call in world.new_writes() if call["rpc"] != "ImagePull"]
    allowed = COVERED_BY_DOWNTIME if "downtime" in command.variables.get("talos_allow", "") else set()
    if command.playbook == "shutdown" and command.variables.get("talos_confirm") == "lab":
        allowed = COVERED_BY_A_SHUTDOWN
    # Someone has to switch these on again.
    world.faults += [("down", call["host"]) for call in calls if call["rpc"] == "Shutdown"]
    if command.playbook == "replace_disk" and "It is out of service. Swap" in run.text:
        world.lab.fault("swap-disk", world.machine(command.variables["talos_nodes"]))
    harm = [each for each in world.lab.audit()[harms:] if each["kind"] not in allowed]
    assert not harm, f"harm without consent: {harm}\n{run.output}"
    secrets = _secrets(world)
    assert not any(secret in run.text for secret in secrets), "a secret is in the output"
    if world.checkouts:
        history = world.checkouts.checkout(is_teammate=False).every_object()
        assert not any(secret in history for secret in secrets), "a secret is in Git"
    if is_stale:
        assert world.lab.command("writes") == writes, f"it wrote with a stale bundle:\n{run.output}"
    assert not any(words in run.text for words in ("Traceback", "This is a bug")), run.output
    if command.check or command.playbook in READERS:
        assert world.lab.command("writes") == writes, f"it wrote, although it may only read:\n{run.output}"
    if run.code > 0 and not world.faults and "Gave up" not in run.text:
        assert (calls, _footprint(world)) == ([], footprint), f"it refused after a write:\n{run.output}"
    if run.code == 0 and plan and not world.faults and not command.by_teammate:
        _compare_with_plan(world, command, run, plan, calls)
    return run


def _execute(world, command):
    patience = UNDER_A_FAULT if world.faults else OTHERWISE
    variables = {f"talos_{name}_timeout": patience for name in ("wait", "drain", "evacuation")} | command.variables
    if command.by_teammate:
        variables["talos_cluster_dir"] = str(world.checkouts.folder(is_teammate=True))
    pidfile = world.lab.directory / "run.pid"
    world.lab.kill_after(command.kill, pidfile)
    with world.started(command.playbook, *command.options, **variables) as process:
        pidfile.write_text(str(process.pid))
        output = _interfere(world, command, process) if command.git else process.communicate(timeout=900)[0]
        process.wait()
    world.lab.kill_after(0, pidfile)
    assert process.returncode >= 0 or process.returncode == -signal.SIGKILL, output
    return Run(process.returncode, output)


def _interfere(world, command, process):
    """Returns the run's output."""
    lines, progress = [], 0
    for line in process.stdout:
        lines.append(line)
        if line.startswith("[lab]"):
            progress += 1
            if progress == command.git_after:
                world.checkouts.checkout(command.by_teammate).git(*command.git)
    return "".join(lines)


def _plan(world):
    with suppress(TalosError):
        return world.module("talos_plan")["clusters"][0]
    return None


def _compare_with_plan(world, command, run, plan, calls):
    def machines(is_wanted):
        hosts = (host for group in plan["groups"] if is_wanted(group) for host in group["hosts"])
        return {world.machine(host) for host in hosts if host in (command.limit or [host])}

    def called(*rpcs):
        return {call["host"] for call in calls if call["rpc"] in rpcs}

    story = f"\nplan: {plan}\ncalls: {calls}\n{run.output}"
    if not plan["differs"]:
        assert (calls, run.changed) == ([], set()), f"the plan was clean, and the run changed something{story}"
    elif plan["notes"]:
        # A note is about the cluster, such as an earlier run to finish, and names no steps.
        return
    elif command.playbook == "site":
        planned = machines(lambda group: group["action"] in ("apply", "install") or group["staged"])
        assert called("ApplyConfiguration") == planned, f"site configured other nodes than its plan said{story}"
        assert not called("Reboot", "Upgrade", "Reset"), f"site took a node down{story}"
    else:
        waiting = machines(lambda group: group["action"] == "wait" or group["waits_for_upgrade"])
        assert called("Reboot", "Upgrade") <= waiting, f"upgrade rebooted a node that its plan did not name{story}"
        assert waiting <= called("Reboot", "Upgrade", "ApplyConfiguration"), f"upgrade left a node out{story}"


def _footprint(world):
    """What a run changes in Kubernetes, apart from its Lease."""
    found = world.lab.kubectl("get", "nodes,nodes.longhorn.io", "--all-namespaces", "--output=json", check=False)
    nodes = json.loads(found or "{}").get("items", [])
    flags = ("unschedulable", "allowScheduling", "evictionRequested")
    return sorted(
        (each["kind"], each["metadata"]["name"], flag) for each in nodes for flag in flags if each["spec"].get(flag)
    )


def _secrets(world):
    if world.checkouts:
        bundles = world.checkouts.bundles()
    else:
        bundles = [yaml.safe_load((world.lab.cluster_dir / "secrets.yaml").read_text())]
    return [secret for bundle in bundles for secret in _secrets_in(bundle)]


def _secrets_in(bundle):
    keys = (pair["key"] for pair in bundle["certs"].values())
    return [*keys, *bundle["secrets"].values(), bundle["cluster"]["secret"], bundle["trustdinfo"]["token"]]
