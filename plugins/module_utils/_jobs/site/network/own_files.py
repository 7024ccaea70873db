"""The manifests in the CNI's own folder, such as address pools."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from ...._base import yaml_text
from ...._base.errors import Problem, Refusal, collecting, refuse_if_any
from ...._base.references import Reference
from ...._base.text import decode
from ...._base.yaml_text import Document, dig
from ...._cluster.session import Session
from ...._config.secret_values import named_values
from ...._config.user_files import is_vaulted

# In the order in which they can be created; all other kinds follow.
FIRST = ("CustomResourceDefinition", "Namespace")


def read_own_objects(session: Session) -> dict[str, Document]:
    """By file and name. It asks no cluster."""
    if session.network.folder is None:
        return {}
    root, problems = session.cluster.folder.root, list[Problem]()
    files = (path.relative_to(root) for path in (root / session.network.folder).rglob("*"))
    paths = sorted(path for path in files if path.suffix.lower() in (".yaml", ".yml"))
    found: dict[str, Document] = {}
    sources: dict[tuple[str, ...], str] = {}
    for path in paths:
        if any(part.startswith(".") for part in path.parts):
            continue
        with collecting(problems):
            for each in _objects_in(session, root, path):
                reference = Reference.of(each)
                if earlier := sources.get(reference.identity):
                    problems.append(Problem(f"{path}: {reference}", f"it is also in {earlier}", "Keep one."))
                sources[reference.identity] = str(path)
                namespace = f" in {reference.namespace}" if reference.namespace else ""
                found[f"{path}: {reference}{namespace}"] = each
    refuse_if_any(problems)
    return dict(sorted(found.items(), key=lambda item: (*FIRST, item[1]["kind"]).index(item[1]["kind"])))


def _objects_in(session: Session, root: Path, path: Path) -> Iterator[Document]:
    text = decode(session.controller.read(root / path), str(path))
    try:
        documents = yaml_text.load_all(text)
    except yaml.YAMLError as error:
        raise Refusal(Problem(str(path), yaml_text.describe_error(error))) from None
    if any(dig(document, "sops") for document in documents):
        cause = "it is encrypted with SOPS, and this folder is applied and exported as it is"
        raise Refusal(Problem(str(path), cause, "Keep it with your other encrypted manifests."))
    if is_vaulted(root / path):
        session.redactor.learn_encrypted(str(root / path), named_values(documents))
    for number, document in enumerate(documents, 1):
        for each in dig(document, "items", default=[]) if dig(document, "kind") == "List" else [document]:
            fields = ("apiVersion", "kind", "metadata.name")
            if missing := [name for name in fields if not isinstance(dig(each, *name.split(".")), str)]:
                cause = f"document {number} lacks {' and '.join(missing)}, as text"
                raise Refusal(Problem(str(path), cause, "This folder takes plain Kubernetes objects only."))
            if each["kind"] == "Secret":
                session.redactor.learn(each)
            # As `kubectl get` leaves them, with what only the server may set.
            metadata = each["metadata"]
            kept = {key: metadata[key] for key in ("name", "namespace", "labels", "annotations") if metadata.get(key)}
            yield {**{key: value for key, value in each.items() if key != "status"}, "metadata": kept}
