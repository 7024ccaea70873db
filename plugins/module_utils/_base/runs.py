"""The name of a run, which its Lease shows to every other machine."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

RUN_ID = re.compile(r"(?P<owner>.+?) \((?:(?P<playbook>.+), )?[^ ]+\)")


def run_id(owner: str, playbooks: Iterable[str], unique: str) -> str:
    """`playbooks` are as on the command line: paths, or names in a collection."""
    files = (re.sub(r"\.ya?ml$", "", each.rpartition("/")[2]) for each in playbooks)
    names = " and ".join(each.removeprefix("bronze.talos.") for each in files)
    return f"{owner} ({names}, {unique})" if names else f"{owner} ({unique})"


class Run(NamedTuple):
    # A user and a machine, or an AWX job.
    owner: str
    # Empty for an ad hoc command.
    playbook: str

    @classmethod
    def of(cls, identity: str) -> Self:
        found = RUN_ID.fullmatch(identity)
        return cls(found["owner"], found["playbook"] or "") if found else cls(identity, "")
