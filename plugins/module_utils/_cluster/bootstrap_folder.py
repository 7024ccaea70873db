"""Reading `bootstrap/`, which holds what GitOps needs before it can start. No cluster is asked."""

import re
from collections.abc import Iterator
from os.path import lexists
from pathlib import Path

from .._base.errors import Problem, Refusal, refuse_if_any
from .._base.text import paths_below
from .._base.yaml_text import Document, dig
from .._clients.files import ignored_files
from .._config.kubernetes import secrets
from .._config.kubernetes.user_objects import by_place, load_documents, objects_in
from .._config.patches.files import EDITOR_PREFIXES, MISNAMED, PATCH_SUFFIXES
from .._config.user_files import UserFiles
from .._inventory.cluster import Cluster
from .session import Session

FOLDER = "bootstrap"
# As Ansible and community.sops say that a value cannot be read.
LACKS_KEY = re.compile(r"the template failed: .*(?:decrypt|sops)", re.IGNORECASE | re.DOTALL)


def folder_of(cluster: Cluster) -> Path:
    return cluster.folder.root / FOLDER


def read_bootstrap(
    session: Session, files: UserFiles | None = None, locked: list[str] | None = None
) -> dict[str, Document]:
    """Return the objects by file and name, in the order in which they are applied.

    With `locked`, a template that needs a key which this run lacks is added to that list, and is not refused.
    """
    folder, problems = folder_of(session.cluster), list[Problem]()
    paths = [path for path in paths_below(folder) if _is_manifest(folder, path)]
    if paths and session.settings.gitops_repo:
        # A repository Secret holds it too, and messages have to name it.
        session.redactor.exempt([session.settings.gitops_repo])
    found: list[tuple[str, Document]] = []
    for path in paths:
        source = _source(folder, path)
        try:
            found += ((source, each) for each in _read(session, files or session.files, path, source))
        except Refusal as refusal:
            if locked is not None and LACKS_KEY.match(refusal.problems[0].cause):
                locked.append(source)
            else:
                problems += refusal.problems
    refuse_if_any(problems)
    return by_place(found)


def absent_files(cluster: Cluster) -> Iterator[Problem]:
    """Report the manifests that Git ignores and this checkout lacks."""
    folder = folder_of(cluster)
    for rules in sorted(folder.rglob(".gitignore")):
        for path in ignored_files(rules.parent):
            if _is_manifest(folder, path) and not lexists(path):
                cause = "this checkout lacks it, since it holds secrets and Git ignores it"
                remedy = f"Copy it here. If you meant to delete it, delete its lines from {_source(folder, rules)} too."
                yield Problem(_source(folder, path), cause, remedy)


def misnamed_files(cluster: Cluster) -> Iterator[Problem]:
    folder = folder_of(cluster)
    for path in sorted(folder.rglob("*")):
        if MISNAMED.search(path.name):
            remedy = f"Its name must end in one of {', '.join(PATCH_SUFFIXES)}."
            yield Problem(_source(folder, path), "this file is not applied", remedy)


def _read(session: Session, files: UserFiles, path: Path, source: str) -> Iterator[Document]:
    if not path.exists():
        raise Refusal(Problem(source, "it is a link to a file that does not exist"))
    text = files.read(path, source).text
    if path.suffix.lower() == ".j2" and text:
        text = session.controller.template(session.cluster.bootstrap_node.name, text, source)
    for each in objects_in(load_documents(text, source), source):
        metadata = each["metadata"]
        if not all(isinstance(dig(metadata, part, default={}), dict) for part in ("labels", "annotations")):
            raise Refusal(Problem(source, f"the labels or annotations of {metadata['name']} are not a mapping"))
        # Messages must be able to name an object, even from a file that is encrypted as a whole.
        labels = dig(metadata, "labels", default={}).values()
        session.redactor.exempt(map(str, [metadata["name"], metadata.get("namespace", ""), *labels]))
        if secrets.is_secret(each):
            secret = secrets.with_data_only(each, source)
            values = secrets.texts_of(secret)
            session.redactor.learn_values(values[key] for key in values.keys() - secrets.PUBLIC_KEYS)
            yield secret
        else:
            yield each


def _is_manifest(folder: Path, path: Path) -> bool:
    is_hidden = any(part.startswith(EDITOR_PREFIXES) for part in path.relative_to(folder).parts)
    return path.suffix.strip().lower() in PATCH_SUFFIXES and not is_hidden and not path.is_dir()


def _source(folder: Path, path: Path) -> str:
    return str(path.relative_to(folder.parent))
