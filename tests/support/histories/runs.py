"""One run of a playbook, and the rules by which it is judged."""

import json
import math
import re
import signal
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from lab.talos.sequences import LOCKED_PHASES
from support.histories.commands import READERS
from support.histories.modules import run_modules
from support.project import Run

# A fault makes a run wait in vain, and each look that it takes costs time.
UNDER_A_FAULT, OTHERWISE = 15, 90
COVERED_BY_DOWNTIME = {"quorum lost", "reboot without a drain", "Ceph unavailable", "database without a primary"}
COVERED_BY_A_SHUTDOWN = {"quorum lost", "Ceph unavailable"}
SENDING_DOWN = ("Reboot", "Upgrade", "Rollback", "Reset", "Shutdown")


def judged_run(world, command, plan=None):
    """`plan` is the present plan, if the caller has it already."""
    run = _judged_once(world, command, plan)
    if run.code == -signal.SIGKILL and command.rerun_without:
        world.reached.add(("option", "rerun"))
        with world.without_host(command.rerun_without):
            return _judged_once(world, replace(command, kill=0, git=()), None)
    return run


def _judged_once(world, command, plan):
    # `rotate` finds the cluster's bundle among the copies by itself.
    is_stale = world.checkouts and command.playbook != "rotate" and world.checkouts.is_stale(command.by_teammate)
    is_planned = command.playbook in ("site", "upgrade") and not command.check
    plan = (plan or _plan(world)) if is_planned else None
    renews_files = command.playbook == "site" and world.checkouts and world.checkouts.has_outdated_talosconfig()
    if command.playbook == "startup":
        world.lift_faults()
    harms, footprint, writes = len(world.lab.audit()), _footprint(world), world.lab.command("writes")
    world.new_writes()
    going_down = {name: kinds for name, kinds in world.consents.items() if world.phase(name) in LOCKED_PHASES}

    run = _execute(world, command)

    _note_coverage(world, command, run, has_written=world.lab.command("writes") != writes)
    calls = [call for call in world.new_writes() if call["rpc"] != "ImagePull"]
    allowed = COVERED_BY_DOWNTIME if "downtime" in command.variables.get("talos_allow", "") else set()
    if command.playbook == "shutdown" and command.variables.get("talos_confirm") == "lab":
        allowed = COVERED_BY_A_SHUTDOWN
    # Someone has to switch these on again.
    world.faults += [("down", call["host"]) for call in calls if call["rpc"] == "Shutdown"]
    if command.playbook == "replace_disk" and "It is out of service. Swap" in run.text:
        world.lab.fault("swap-disk", world.machine(command.variables["talos_nodes"]))
    world.consents |= {call["host"]: allowed for call in calls if call["rpc"] in SENDING_DOWN}
    harm = [each for each in world.lab.audit()[harms:] if each["kind"] not in allowed]
    harm = [each for each in harm if not _is_late_effect(each, going_down, calls)]
    assert not harm, f"harm without consent: {harm}\n{run.output}"
    secrets = _secrets(world)
    assert not any(secret in run.text for secret in secrets), "a secret is in the output"
    if world.checkouts:
        history = world.checkouts.checkout(is_teammate=False).every_object()
        assert not any(secret in history for secret in secrets), "a secret is in Git"
    if is_stale:
        world.reached.add(("rule", "stale bundle"))
        assert world.lab.command("writes") == writes, f"it wrote with a stale bundle:\n{run.output}"
    assert not any(words in run.text for words in ("Traceback", "This is a bug")), run.output
    if command.check or command.playbook in READERS:
        assert world.lab.command("writes") == writes, f"it wrote, although it may only read:\n{run.output}"
    if run.code > 0 and not world.faults and "Gave up" not in run.text:
        assert (calls, _footprint(world)) == ([], footprint), f"it refused after a write:\n{run.output}"
    if run.code == 0 and plan and not world.faults and not command.by_teammate:
        _compare_with_plan(world, command, run, plan, calls, renews_files)
    return run


def _is_late_effect(harm: dict[str, Any], going_down: dict[str, set[str]], calls: list[dict[str, Any]]) -> bool:
    """Whether a killed run had sent that machine down with consent to this harm, and this run had not written yet."""
    first_write = min((call["time"] for call in calls), default=math.inf)
    return harm["kind"] in going_down.get(harm["host"], ()) and harm["time"] < first_write


def _note_coverage(world, command, run, has_written):
    if run.code == -signal.SIGKILL:
        outcome = "killed"
    elif run.code:
        outcome = "failed"
    elif command.check:
        outcome = "checked"
    elif has_written and run.changed:
        outcome = "changed"
    else:
        outcome = "succeeded"
    world.reached.add((outcome, command.playbook))
    if "talos_confirm_contract" in command.variables and world.contract() == "v1.12":
        world.reached.add((outcome, "contract move"))
    if has_written or run.code:
        world.reached.update(("fault", name) for name, _ in world.faults)
    features = {"limit": command.limit, "teammate": command.by_teammate}
    world.reached.update(("option", name) for name, is_used in features.items() if is_used)


def _execute(world, command):
    patience = UNDER_A_FAULT if world.faults else OTHERWISE
    variables = {f"talos_{name}_timeout": patience for name in ("wait", "drain", "evacuation")} | command.variables
    if command.by_teammate:
        variables["talos_cluster_dir"] = str(world.checkouts.folder(is_teammate=True))
    interfere = _interference(world, command)
    # remove.yml adds a host for a node that the inventory lacks.
    is_unknown = command.playbook == "remove" and command.variables["talos_nodes"] not in world.hosts()
    if world.is_short and not is_unknown:
        world.lab.kill_after(command.kill)
        run = run_modules(world.lab, command, variables, interfere)
        world.lab.kill_after(0)
        return run
    pidfile = world.lab.directory / "run.pid"
    world.lab.kill_after(command.kill, pidfile)
    with world.started(command.playbook, *command.options, **variables) as process:
        pidfile.write_text(str(process.pid))
        output = "".join(map(interfere, process.stdout)) if command.git else process.communicate(timeout=900)[0]
        process.wait()
    world.lab.kill_after(0, pidfile)
    assert process.returncode >= 0 or process.returncode == -signal.SIGKILL, output
    return Run(process.returncode, output)


def _interference(world, command):
    """Return a function for each line of the output, which runs the Git command when it is due."""
    progress = count(1)

    def see(line):
        if command.git and line.startswith("[lab]") and next(progress) == command.git_after:
            world.checkouts.checkout(command.by_teammate).git(*command.git)
            world.reached.add(("option", "git"))
        return line

    return see


def _plan(world):
    with suppress(TalosError):
        return world.module("talos_plan")["clusters"][0]
    return None


def _compare_with_plan(world, command, run, plan, calls, renews_files):
    def machines(is_wanted):
        hosts = (host for group in plan["groups"] if is_wanted(group) for host in group["hosts"])
        return {world.machine(host) for host in hosts if host in (command.limit or [host])}

    def called(*rpcs):
        return {call["host"] for call in calls if call["rpc"] in rpcs}

    story = f"\nplan: {plan}\ncalls: {calls}\n{run.output}"
    if not plan["differs"]:
        # A plan is about the cluster, and says nothing of the client configs that the run has to issue anew.
        changes = sum(map(int, re.findall(r" : ok=\d+\s+changed=(\d+)", run.output))) if run.changed else 0
        is_explained = not run.changed or (renews_files and changes == 1)
        assert (calls, bool(is_explained)) == ([], True), f"the plan was clean, and the run changed something{story}"
    elif plan["notes"]:
        # A note is about the cluster, such as an earlier run to finish, and names no steps.
        return
    elif command.playbook == "site":
        world.reached.add(("rule", "site follows the plan"))
        planned = machines(lambda group: group["action"] in ("apply", "install") or group["staged"])
        assert called("ApplyConfiguration") == planned, f"site configured other nodes than its plan said{story}"
        assert not called("Reboot", "Upgrade", "Reset"), f"site took a node down{story}"
    else:
        world.reached.add(("rule", "upgrade follows the plan"))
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
        bundles = [yaml.load((world.lab.cluster_dir / "secrets.yaml").read_text(), yaml.CSafeLoader)]
    return [secret for bundle in bundles for secret in _secrets_in(bundle)]


def _secrets_in(bundle):
    keys = (pair["key"] for pair in bundle["certs"].values())
    return [*keys, *bundle["secrets"].values(), bundle["cluster"]["secret"], bundle["trustdinfo"]["token"]]
