"""Where the nodes' configs have held values from Vault or SOPS.

Once such a patch or variable is deleted, only the record can tell that the value which a node still runs is secret.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..._clients.files import write_if_changed
from ..._config import paths
from ..._config.changes import FormerSecret, has_left_patches, sets_secret
from ..._config.compare import ABSENT, Difference, compare
from ..._config.redaction import HIDDEN
from ..._config.render import Rendered
from ..._config.secret_values import is_common, named_values
from ..._inventory.cluster import Node
from ..session import Session
from .format import Record, node_key

# The paths that this run has found, until a task that holds the Lease stores them.
UNSTORED = "secret-paths"


class SecretPaths:
    """For the plan of one task."""

    def __init__(self, session: Session, record: Record) -> None:
        self._session = session
        self._stored = stored_paths(record)
        self._found: set[str] = set()
        self._unseen = {key for key, entry in record.nodes.items() if entry.state != "removed"}

    def mark(
        self, node: Node, rendered: Rendered, differences: Sequence[Difference], *, is_new: bool = False
    ) -> list[Difference]:
        """Return the differences, with a FormerSecret for each one whose old value may be secret."""
        self._unseen.discard(node_key(node.name))
        if any(patch.origin.is_encrypted or patch.secrets for patch in rendered.patches):
            added = compare(rendered.base, rendered.config)
            self._add(each for each in added if sets_secret(each, rendered.patches))
        if is_new:
            return list(differences)
        marked = [FormerSecret(**vars(each)) if self._was_secret(each, rendered) else each for each in differences]
        if self._stored is None:
            # They may wait for a reboot, and so outlast this run.
            self._add(each for each in marked if isinstance(each, FormerSecret))
        return marked

    def mark_moved(self, differences: Sequence[Difference], by_place: Sequence[Difference]) -> list[Difference]:
        """Mark the former secrets among the differences in meaning of a contract move.

        The record has the paths of the layout that the node runs, which are those of `by_place`. The differences in
        meaning have the newest layout's paths, so a secret is recognised there by its value.
        """
        secret = [each.before for each in by_place if each.before is not ABSENT and self._is_stored(each)]
        secrets = {value for _, value in named_values(secret)}
        marked: list[Difference] = []
        for difference in differences:
            values = [value for _, value in named_values(difference.before)]
            # The translation splits some values, and makes others part of an expression.
            if any(value in each or each in value for value in values for each in secrets):
                marked.append(FormerSecret(**vars(difference)))
            else:
                marked.append(difference)
        return marked

    def keep_for_storing(self) -> None:
        """Keep the paths for `store_secret_paths`. A first list vouches for every node, so it must cover them all."""
        is_news = not self._unseen if self._stored is None else not self._found <= self._stored
        if is_news and not self._session.check_mode:
            with self._session.exclusive(UNSTORED):
                write_if_changed(self._session.run_file(UNSTORED), _as_text(self._found | _unstored(self._session)))

    def _was_secret(self, difference: Difference, rendered: Rendered) -> bool:
        if difference.before is ABSENT:
            return False
        if self._stored is None:
            # A plain patch may have taken over the path of an encrypted one.
            is_uncommon = any(not is_common(value) for _, value in named_values(difference.before))
            return is_uncommon or has_left_patches(difference, rendered.patches)
        return self._is_stored(difference)

    def _is_stored(self, difference: Difference) -> bool:
        path = paths.show(difference.path)
        return any(path.startswith(stored) or stored.startswith(path) for stored in self._stored or ())

    def _add(self, differences: Iterable[Difference]) -> None:
        # The name of a document or a list item may itself be secret.
        shown = (self._session.redactor.mask(paths.show(each.path)) for each in differences)
        self._found.update(path.partition(HIDDEN)[0] for path in shown)


def store_secret_paths(session: Session) -> None:
    """Store the paths that this run has found. This is not reported as a change."""

    def add(record: Record) -> None:
        record.secret_paths = _as_text(_unstored(session) | (stored_paths(record) or set()))

    if session.run_file(UNSTORED).exists():
        with session.exclusive(UNSTORED):
            if session.run_file(UNSTORED).exists() and session.records.as_stored():
                session.records.update(add)
                session.run_file(UNSTORED).unlink()


def stored_paths(record: Record) -> set[str] | None:
    with suppress(ValueError, TypeError):
        return {str(path) for path in json.loads(record.secret_paths)}
    return None


def _unstored(session: Session) -> set[str]:
    path = session.run_file(UNSTORED)
    return set(json.loads(path.read_text())) if path.exists() else set()


def _as_text(found: set[str]) -> str:
    return json.dumps(sorted(found))
