"""A user who knows nothing but what the messages say, on the way back to a healthy cluster."""

import re

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._inventory.one_run import LASTING_OVERRIDES
from support.histories.commands import Command
from support.histories.runs import judged_run
from support.lab import wait_until

# A command up to its playbook's name, and then the options of the run that named it.
PLAYBOOK = r"`ansible-playbook bronze\.talos\."
OPTIONS = r"[^`]*"
ROUNDS = 10
PATIENCE = 10


def follow_remedies(world, tell):
    world.lift_faults()
    # After any power that went and came, this is what a user runs first.
    command, text = Command("startup") if world.lab.calls("Shutdown") else None, ""
    for _ in range(ROUNDS):
        plan, inventory = None, world.inventory()
        if command is None:
            plan, text, waits = _problems(world)
            if not text:
                return
            command = _remedy(world, text, Command("site")) or Command("upgrade" if waits else "site")
        tell(f"remedy: {command}")
        run = judged_run(world, command, plan if world.inventory() == inventory and not world.checkouts else None)
        failures = re.split(r"fatal:|failed: \[", run.text)[1:]
        text = " ".join(failures)
        if run.code == 0:
            command = None
        else:
            # The last failure may only say where the run stopped.
            command = next(filter(None, (_remedy(world, each, command) for each in reversed(failures))), None)
            assert command, f"it names no remedy that can be followed:\n{run.output}"
    raise AssertionError(f"{ROUNDS} remedies did not lead to a clean plan. The last words: {text}")


def assert_healthy(world):
    wait_until(lambda: world.robustness() == dict.fromkeys(world.volumes, "healthy"), "healthy volumes", 60)
    nodes = {node["metadata"]["name"] for node in world.lab.get("nodes")}
    assert {replica["spec"]["nodeID"] for replica in world.lab.get("replicas.longhorn.io")} <= nodes


def assert_destroyable(world):
    world.module("talos_operation name=destroy", talos_confirm="lab")
    assert {row["stage"] for row in world.rows().values()} == {"maintenance"}


def _problems(world):
    """Return the plan, what it holds against the cluster, and whether only an upgrade can fix that."""
    try:
        plan = world.module("talos_plan")["clusters"][0]
    except TalosError as error:
        return None, str(error), False
    is_for_site = any(group["action"] in ("apply", "install") or group["staged"] for group in plan["groups"])
    waits = any(group["action"] == "wait" or group["waits_for_upgrade"] for group in plan["groups"])
    notes = [note for note in plan["notes"] if not note.startswith("Skipped")]
    return plan, " ".join(["It differs.", *notes]) if plan["differs"] else "", waits and not is_for_site


def _unfinished_operation(world, text):
    if found := re.search(
        r"(?:never lowered\.|inventory says v1\.11\.) Set it to (v1\.12)|under contract (v1\.11) first", text
    ):
        world.project.set(talos_config_contract=found[1] or found[2])
        return Command("upgrade")
    if "bronze.talos.restore" in text and world.last_restore:
        return Command("restore", world.last_restore.variables)
    if "bronze.talos.startup" in text:
        return Command("startup")
    if re.search(rf"Finish it with {PLAYBOOK}rotate", text):
        return Command("rotate", {"talos_confirm": "lab"})
    if "talos_confirm_contract=v1.12" in text:
        return Command("upgrade", {"talos_confirm_contract": "v1.12"})
    if found := re.search(rf"the machine: [^.]*\. Run {PLAYBOOK}reinstall{OPTIONS} -e talos_nodes=([\w,]+)", text):
        return Command("reinstall", {"talos_nodes": found[1], "talos_confirm": found[1]})
    if found := re.search(rf"the machine: [^.]*\. Run {PLAYBOOK}remove{OPTIONS} -e talos_nodes=([\w,]+)", text):
        return Command("remove", {"talos_nodes": found[1], "talos_confirm": found[1]})
    if found := re.search(rf"(\w+): [^:]*the inventory lacks it\. Bring it back, or retire it with {PLAYBOOK}", text):
        return Command("remove", {"talos_nodes": found[1], "talos_confirm": found[1]})
    found = re.search(r"(\w+): it is out of service \(replace_disk\)", text)
    return found and Command("replace_disk", {"talos_nodes": found[1], "talos_confirm": found[1]})


def _remedy(world, text, failed):
    def again(**variables):
        merged = {
            name: ",".join(filter(None, [failed.variables.get(name), value])) for name, value in variables.items()
        }
        return Command(failed.playbook, failed.variables | merged)

    if world.checkouts and (by_teammate := world.checkouts.follow(text, failed.by_teammate)) is not None:
        return Command(failed.playbook, failed.variables, by_teammate=by_teammate)
    return _remedy_for_the_cluster(world, text, again)


def _remedy_for_the_cluster(world, text, again):
    if "nothing is done until it answers" in text or "If it is booting, run again" in text:
        # A killed run may have left it in a reboot.
        world.lab.sleep(PATIENCE)
        return again()
    if found := re.search(r"(talos_\w+): [^:]*never downgraded: set it to (v[\d.]*\d)", text):
        world.project.set(**{found[1]: found[2]})
        return again()
    if found := re.search(r"(\w+(?:, \w+)*): talos_version: the node runs Talos (v[\d.]*\d)", text):
        for host in set(re.findall(r"\w+", found[1])) & set(world.hosts()):
            world.project.set(host, talos_version=found[2])
        return again()
    if command := _unfinished_operation(world, text):
        return command
    if found := re.search(rf"[Ff]inish (?:it )?with {PLAYBOOK}(upgrade|site)", text):
        return Command(found[1])
    if found := re.search(rf"[Pp]ut it back with {PLAYBOOK}resume{OPTIONS} -e talos_nodes=([\w,]*\w)", text):
        return Command("resume", {"talos_nodes": found[1]})
    if found := re.search(r"[Aa]dd -e talos_allow=(?:\w+,)*(\w+)", text):
        standing = world.inventory()["all"]["vars"].get("talos_allow", [])
        if found[1] == "downtime" or found[1] not in LASTING_OVERRIDES:
            return again(talos_allow=",".join([*standing, found[1]]))
        # Consent to an edit is needed by every run until the edit is carried out.
        world.project.set(talos_allow=[*standing, found[1]])
        return again()
    if found := re.search(r"talos_confirm=([\w,]*\w)", text):
        return again(talos_confirm=found[1])
    if found := re.search(rf"[Rr]un {PLAYBOOK}(site|upgrade)", text):
        return Command(found[1])
    return None
