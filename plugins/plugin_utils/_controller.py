"""Ansible's files, Vault, templates and display, behind the plain interface that module_utils expects."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted, match_encrypt_secret
from ansible.template import trust_as_template
from ansible.utils.display import Display

from ..module_utils._base.errors import Problem, Refusal, TalosError
from ..module_utils._base.limits import TEXT, OverLimit
from ..module_utils._base.runs import run_id
from ..module_utils._base.text import read_file
from ..module_utils._clients.sockets import addresses_of
from ..module_utils._config.redaction import Redactor
from ..module_utils._config.secret_values import named_values
from ._bugs import bug_result
from ._decrypted import Watch
from ._inventory import Inventory, plain
from ._invocation import Invocation
from ._orphan import run_pid
from ._task_files import task_file_error
from ._templates import substituted, with_null_checks

AWX_JOB_VARIABLES = ("awx_job_id", "tower_job_id")


class AnsibleController:
    def __init__(self, loader: Any, inventory: Inventory, environment: Mapping[str, Any], redactor: Redactor) -> None:
        self._loader = loader
        self._inventory = inventory
        self._redactor = redactor
        of_task = {str(key): str(value) for key, value in environment.items()}
        self.environment: Mapping[str, str] = {**os.environ, **of_task}
        # Ansible makes this folder anew for each run, with a random name.
        self.scratch = Path(constants.DEFAULT_LOCAL_TMP)
        job = next((inventory.task_vars[name] for name in AWX_JOB_VARIABLES if name in inventory.task_vars), None)
        self.under_awx = job is not None or "AWX_PRIVATE_DATA_DIR" in os.environ
        owner = f"AWX job {job}" if job is not None else f"{os.environ.get('USER', 'ansible')}@{socket.gethostname()}"
        is_ad_hoc = "module_name" in context.CLIARGS
        self.run_id = run_id(owner, () if is_ad_hoc else context.CLIARGS.get("args") or (), self.scratch.name)
        self.pid = run_pid()
        self.forks = int(inventory.task_vars.get("ansible_forks", constants.DEFAULT_FORKS))
        own_variables = inventory.variables(inventory.task_vars["inventory_hostname"])
        self._invocation = Invocation(context.CLIARGS, own_variables, self.under_awx)

    def read(self, path: Path) -> bytes:
        try:
            content = read_file(path)
            return bytes(self._loader._vault.decrypt(content)) if is_encrypted(content) else content
        except OSError as error:
            raise Refusal(Problem(str(path), f"it cannot be read: {error.strerror}")) from None
        except AnsibleError:
            cause = "it is encrypted with Ansible Vault, and this run has no password that opens it"
            raise Refusal(Problem(str(path), cause, "Add --ask-vault-pass or --vault-password-file.")) from None

    def encrypt(self, content: bytes, like: Path | None = None) -> bytes:
        vault = self._loader._vault
        if not vault.secrets:
            remedy = "Add --ask-vault-pass or --vault-password-file."
            raise Refusal(Problem("talos_encrypt_secrets", "this run has no Vault password", remedy))
        if like:
            _, vault_id, secret = vault.decrypt_and_get_vault_id(read_file(like))
        else:
            vault_id, secret = match_encrypt_secret(vault.secrets, constants.DEFAULT_VAULT_ENCRYPT_IDENTITY)
        return bytes(vault.encrypt(content, secret, vault_id))

    def template(self, host: str, text: str, source: str) -> str:
        variables = self._inventory.variables(host)
        if (quick := substituted(text, variables)) is not None:
            TEXT.check(len(quick), source, "renders to")
            return quick
        watch, template = variables.watch(), trust_as_template(with_null_checks(text, source))
        try:
            result = watch.evaluate(variables.templar, template, escape_backslashes=False)
        except OverLimit as error:
            raise Refusal(error.problem(f"{source}: a variable that it reads")) from None
        except AnsibleError as error:
            # The error may quote what the template has read.
            self._redactor.learn_values(watch.secrets)
            raise Refusal(Problem(source, f"the template failed: {error.message}")) from None
        # A template that is one expression gives its value, not text.
        rendered = str.__str__(result) if isinstance(result, str) else json.dumps(plain(result))
        TEXT.check(len(rendered), source, "renders to")
        if watch.saw_secret:
            self._redactor.learn_encrypted(source, _secrets_of(rendered, text, watch))
        return rendered

    def task_file_error(self, path: Path) -> str | None:
        return task_file_error(self._inventory.task, self._loader, path)

    def resolve(self, address: str) -> str:
        try:
            # IPv4 first.
            return min(addresses_of(address), key=lambda each: (":" in each, each))
        except OSError:
            return address

    def group_names(self) -> set[str]:
        return set(self._inventory.groups)

    def host_names(self) -> set[str]:
        return set(self._inventory.groups["all"])

    def hosts_in(self, group: str) -> list[str]:
        return list(map(str, self._inventory.groups.get(group, ())))

    def variables(self, host: str) -> Mapping[str, Any]:
        return self._inventory.variables(host)

    def default_inventories(self) -> list[Path]:
        return [Path(source).resolve() for source in constants.DEFAULT_HOST_LIST]

    def explain(self, error: TalosError) -> str:
        return self._invocation.explain(error)

    def as_failure(self, error: Exception) -> TalosError:
        if isinstance(error, AnsibleError):
            return TalosError(error.message)
        report = bug_result(error, self._redactor, no_log=self._inventory.no_log)
        failure = TalosError(report["msg"])
        failure.result = {"exception": report["exception"]}
        return failure

    def say(self, message: str) -> None:
        Display().display(self._redactor.mask(self._invocation.complete(message)))

    def warn(self, message: str) -> None:
        Display().warning(self._redactor.mask(self._invocation.complete(message)))


def _secrets_of(rendered: str, template: str, watch: Watch) -> Iterator[tuple[str, str]]:
    """A filter may have changed a secret beyond recognition, so every value counts that is not plain text elsewhere."""
    yield from (("", value) for value in watch.secrets)
    for key, value in named_values(f"{rendered}\n"):
        if value in watch.secrets or (value.lower() not in template.lower() and value not in watch.public):
            yield key, value
