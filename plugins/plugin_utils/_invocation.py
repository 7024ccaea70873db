"""Completing the commands in a message with the options of this run, so that they can be pasted."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ansible import constants
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv

from ..module_utils._base.commands import HOST, NAME, extra_variable, for_hosts
from ..module_utils._base.errors import Problem, Refusal, TalosError
from ..module_utils._inventory.one_run import FOR_ONE_RUN

COMMAND = re.compile(r"`ansible-playbook bronze\.talos\.(?P<playbook>\w+)(?P<options>[^`\n]*)`(?P<again> again\b)?")
CONSENT = re.compile(r"-e (talos_allow|talos_confirm\w*)=([\w@%+:,./-]*\w)")
ALLOW = re.compile(r"-e talos_allow=([\w,]+)")
NAMES_ITS_TARGET = re.compile(r"talos_(nodes|clusters)\b")
# These take lists, and a second -e would replace the first.
LISTS = ("talos_allow", "talos_confirm")
# A run is repeated with these. Any other extra variable may hold a secret, so only its name is shown.
PACING = {"talos_drain_timeout", "talos_max_unavailable", "talos_soak", "talos_wait_timeout", "talos_window_end"}
REPEATED = sorted(FOR_ONE_RUN | PACING | {"talos_bootstrap_host", "talos_clusters"})
# They write files that must be kept, so AWX has no job template for them.
IN_A_CHECKOUT = ("adopt", "init", "render", "rotate", "secrets")


class Invocation:
    """`arguments` are Ansible's parsed command line, and `variables` are those of the task's host."""

    def __init__(self, arguments: Mapping[str, Any], variables: Mapping[str, Any], under_awx: bool) -> None:
        self._arguments = arguments
        self._variables = variables
        self._under_awx = under_awx

    def complete(self, text: str) -> str:
        parts, end = [], 0
        for found in COMMAND.finditer(text):
            parts += [self._with_given_consent(text[end : found.start()]), self._command(found)]
            end = found.end()
        return "".join([*parts, self._with_given_consent(text[end:])])

    def explain(self, error: TalosError) -> str:
        """Return the error's message. If consent would settle all its problems, it ends with the whole command."""
        lines = [self.complete(str(error))]
        if self._under_awx:
            return lines[0]
        if isinstance(error, Refusal) and (consent := self._consent_to(error.problems)):
            lines.append(f"If you mean to give that consent, run `{self._own_command(consent)}`.")
        if (len(lines) > 1 or COMMAND.search(str(error))) and (names := self._other_extra_variables()):
            lines.append(f"Add this run's -e for {', '.join(names)} to the command.")
        return "\n".join(lines)

    def _command(self, found: re.Match[str]) -> str:
        playbook, again = found["playbook"], found["again"] or ""
        options = [self._with_stored_overrides(found["options"].strip())] if found["options"] else []
        if again:
            options += self._repeated(FOR_ONE_RUN, {})
        elif "talos_clusters" in self._inline_names() and not NAMES_ITS_TARGET.search(found["options"]):
            options.append(extra_variable("talos_clusters", self._value("talos_clusters")))
        if self._under_awx:
            return _in_awx(playbook, " ".join(options)) + again
        words = ["ansible-playbook", f"bronze.talos.{playbook}", *self._sources()]
        # A command may act on no more hosts than this run does, unless it names them.
        if "talos_nodes" not in found["options"]:
            words += self._option("--limit", "subset")
        if again and self._arguments.get("check"):
            words.append("--check")
        return f"`{' '.join([*words, *options])}`{again}"

    def _own_command(self, consent: Mapping[str, str]) -> str:
        words = ["ansible-playbook", *map(shlex.quote, self._arguments["args"]), *self._sources()]
        words += self._option("--limit", "subset")
        if list(self._arguments.get("tags") or ["all"]) != ["all"]:
            words += self._option("--tags", "tags")
        words += self._option("--skip-tags", "skip_tags")
        words += (f"--{flag}" for flag in ("check", "diff") if self._arguments.get(flag))
        # The playbook and the inventory give their own variables again. As -e, one play's would apply to all.
        return " ".join([*words, *self._repeated((), consent)])

    def _consent_to(self, problems: Sequence[Problem]) -> dict[str, str]:
        # An ad hoc command has no playbook to repeat.
        if "module_name" in self._arguments or not self._arguments.get("args"):
            return {}
        consent: dict[str, str] = {}
        for problem in problems:
            found = CONSENT.search(COMMAND.sub("", for_hosts(problem.remedy, problem.hosts)))
            if not found or found[2] in (HOST, NAME):
                return {}
            name, value = found.groups()
            consent[name] = _joined(consent.get(name) or self._value(name), value) if name in LISTS else value
        return consent

    def _with_given_consent(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            name, value = found.groups()
            if name in LISTS:
                value = _joined(self._value(name), value)
            return f"{name}={value}" if self._under_awx else extra_variable(name, value)

        return CONSENT.sub(replacement, text)

    def _with_stored_overrides(self, options: str) -> str:
        """A command's own talos_allow replaces the inventory's, such as the `downtime` of a single control plane."""
        stored = "" if "talos_allow" in self._inline_names() else self._value("talos_allow")
        return ALLOW.sub(lambda found: extra_variable("talos_allow", _joined(stored, found[1])), options)

    def _sources(self) -> Iterator[str]:
        """Yield the options without which a run would have another inventory, or could not open it."""
        if list(self._arguments.get("inventory") or ()) != list(constants.DEFAULT_HOST_LIST):
            yield from self._option("-i", "inventory")
        yield from self._option("--vault-id", "vault_ids")
        yield from self._option("--vault-password-file", "vault_password_files")
        if self._arguments.get("ask_vault_pass"):
            yield "--ask-vault-pass"
        for each in self._arguments.get("extra_vars") or ():
            if each.startswith("@"):
                yield f"-e {shlex.quote(each)}"

    def _option(self, flag: str, key: str) -> list[str]:
        given = self._arguments.get(key) or ()
        return [f"{flag} {shlex.quote(value)}" for value in ([given] if isinstance(given, str) else given)]

    def _repeated(self, from_anywhere: Iterable[str], changed: Mapping[str, str]) -> list[str]:
        names = {*from_anywhere, *self._inline_names()}
        values = {name: self._value(name) for name in REPEATED if name in names} | dict(changed)
        return [extra_variable(name, value) for name, value in sorted(values.items()) if value]

    def _value(self, name: str) -> str:
        with suppress(Refusal):
            value = self._variables.get(name) or ""
            return ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return ""

    def _other_extra_variables(self) -> list[str]:
        return sorted(set(self._inline_names()) - set(REPEATED))

    def _inline_names(self) -> Iterator[str]:
        for each in self._arguments.get("extra_vars") or ():
            if each.startswith("{"):
                yield from map(str, DataLoader().load(each))
            elif not each.startswith("@"):
                yield from parse_kv(each)


def _joined(*lists: str) -> str:
    return ",".join(dict.fromkeys(name for each in lists for name in re.split(r"[,\s]+", each) if name))


def _in_awx(playbook: str, options: str) -> str:
    if playbook in IN_A_CHECKOUT:
        return f"`{f'ansible-playbook bronze.talos.{playbook} {options}'.strip()}` (in a checkout, not in AWX)"
    variables = [word for word in shlex.split(options) if word != "-e"]
    return f"the {playbook} job" + (f" with {' and '.join(variables)}" if variables else "")
