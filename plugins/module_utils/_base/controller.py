"""What the collection needs of Ansible. The action base provides it, so nothing below imports Ansible."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from .errors import TalosError


class Controller(Protocol):
    # The process's environment, with the task's `environment:` on top.
    environment: Mapping[str, str]
    # The same in every task of one ansible-playbook process, and in no other.
    run_id: str
    # The process of the whole run, whose tasks end with it.
    pid: int
    # A folder that lives as long as the run. A killed run leaves it behind, so it is no place for a secret.
    scratch: Path
    under_awx: bool
    forks: int

    def read(self, path: Path) -> bytes:
        """Return a file's content, decrypted if it is in Ansible Vault's format."""

    def encrypt(self, content: bytes, like: Path | None = None) -> bytes:
        """Encrypt with the Vault password that opens the file `like`, or else with the run's own."""

    def template(self, host: str, text: str, source: str) -> str:
        """Render with the host's variables. An undefined or null value raises a Refusal."""

    def task_file_error(self, path: Path) -> str | None:
        """Say why Ansible could not include this file of tasks."""

    def resolve(self, address: str) -> str:
        """Return a DNS name's IP address. An address, or a name that is unknown, is returned as it is."""

    def group_names(self) -> set[str]:
        """Return the names of all groups of the inventory."""

    def host_names(self) -> set[str]:
        """Return the names of all hosts of the inventory."""

    def hosts_in(self, group: str) -> list[str]:
        """Return the hosts of a group. One that does not exist has none."""

    def variables(self, host: str) -> Mapping[str, Any]:
        """Return a host's variables. Reading a value evaluates it, and raises a Refusal if it cannot be."""

    def default_inventories(self) -> list[Path]:
        """Return the inventory sources of a run without --inventory."""

    def explain(self, error: TalosError) -> str:
        """Return the error's message. Here and in `say` and `warn`, commands get the options of this run."""

    def as_failure(self, error: Exception) -> TalosError:
        """Word an exception that no code expected as the action base would, for a task that goes on after it."""

    def say(self, message: str) -> None:
        """Show progress at once."""

    def warn(self, message: str) -> None: ...
