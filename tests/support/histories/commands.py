"""The runs of a history: which playbook, with which options and which bad luck."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from support.histories.checkouts import DISCARDING
from support.histories.world import WORKERS

WEIGHTS = {"site": 6, "upgrade": 4, "remove": 3, "evacuate": 2, "resume": 2, "reboot": 2}
WEIGHTS |= {"plan": 1, "status": 1, "backup": 1, "restore": 1}
WEIGHTS |= {"rollback": 2, "shutdown": 3, "startup": 2, "replace_disk": 2, "destroy": 1, "discover": 1}
SHORT_WEIGHTS = {
    "plain": WEIGHTS | {"site": 4, "evacuate": 3, "resume": 1, "startup": 1, "rollback": 3, "restore": 2},
    "operators": WEIGHTS | {"site": 2, "reboot": 6, "evacuate": 4},
    "rotations": WEIGHTS | {"rotate": 14, "upgrade": 10},
    "git": WEIGHTS | {"rotate": 30},
}
READERS = ("plan", "status", "backup", "discover")
FOR_NAMED_NODES = ("remove", "evacuate", "resume", "reboot", "rollback", "shutdown", "replace_disk")
# What a user runs next for the same nodes. Two runs that are drawn apart would seldom meet like this.
SEQUELS = {"evacuate": "resume", "shutdown": "startup", "replace_disk": "replace_disk"}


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


def draw_step(world, chance):
    command = _draw_short(world, chance) if world.is_short else _draw_command(world, chance, _long_weights(world))
    if world.checkouts:
        _add_bad_luck(world, chance, command)
    world.last_command = command
    if command.playbook == "restore" and command.variables:
        world.last_restore = command
    return command


def _long_weights(world):
    weights = WEIGHTS | ({"rotate": 14, "upgrade": 10} if world.with_moves else {})
    if world.checkouts:
        weights["rotate"] = 30
    return weights


def _draw_short(world, chance):
    """With only two runs, a history needs more kills, and earlier ones."""
    last = world.last_command
    if last and last.playbook in SEQUELS and not last.check and chance.random() < 0.7:
        command = Command(SEQUELS[last.playbook], dict(last.variables))
    else:
        command = _draw_command(world, chance, SHORT_WEIGHTS[world.family])
    if not command.check and command.playbook not in READERS and chance.random() < 0.4:
        command.kill = chance.randrange(1, 25 if command.playbook in ("upgrade", "rotate") else 7)
    return command


def _draw_command(world, chance, weights):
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
        draft = world.lab.directory / "discovered.yml"
        command.variables = {"talos_addresses": ",".join(world.machines), "talos_draft_file": str(draft)}
    if playbook in ("remove", "replace_disk"):
        command.variables["talos_confirm"] = command.variables["talos_nodes"]
    if playbook == "restore":
        with suppress(TalosError):
            snapshot = world.module("talos_backup", options={"directory": str(world.lab.directory / "vault")})["path"]
            command.variables = {"talos_snapshot": snapshot, "talos_confirm": "lab", "talos_allow": "downtime"}
    return command


def _add_bad_luck(world, chance, command):
    """For the histories whose project is in Git."""
    command.by_teammate = chance.random() < 0.3
    if chance.random() < 0.5:
        command.git, command.git_after = chance.choice(DISCARDING), chance.randrange(1, 25)
    if command.playbook == "rotate" and not command.check and chance.random() < 0.5:
        command.kill = chance.randrange(5, 45)
    others = sorted(set(world.hosts(WORKERS)) - {command.variables.get("talos_nodes"), *(command.limit or ())})
    if command.kill and others and chance.random() < 0.6:
        command.rerun_without = chance.choice(others)
