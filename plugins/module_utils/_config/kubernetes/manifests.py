"""A Helm release as plain objects that are safe to put in a machine config."""

import hashlib
import json
import re
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._base import yaml_text
from ..._base.errors import Problem, Refusal, did_you_mean
from ..._base.limits import CHART
from ..._base.versions import Version
from ..._base.yaml_text import Document
from ..._clients.chart_store import ChartStore
from ..._clients.files import write_if_changed
from ..._clients.helm import ChartRejected, Helm
from ..._contracts.release import HelmRelease
from .user_objects import load_documents

PRIVATE_KEY = re.compile(r"BEGIN [A-Z0-9 ]*PRIVATE KEY")

API_VERSION = re.compile(r"^apiVersion: (\S+)", re.MULTILINE)

VALUE_REFERENCE = re.compile(r"\.Values((?:\.\w+)+)")


def is_built_in(api_version: str) -> bool:
    group = api_version.rpartition("/")[0]
    return "." not in group or (group.endswith(".k8s.io") and not group.startswith("gateway."))


class Manifests:
    def __init__(self, helm: Helm, charts: ChartStore, scratch: Path) -> None:
        self._helm = helm
        self._charts = charts
        self._scratch = scratch

    def inline(self, release: HelmRelease, kubernetes: Version) -> str:
        """Render for a machine config, with built-in kinds only. Talos would fail on any other in a new cluster."""
        documents = yaml_text.split_documents(self.text(release, kubernetes))
        return "".join(each for each in documents if all(map(is_built_in, API_VERSION.findall(each))))

    def text(self, release: HelmRelease, kubernetes: Version, served: Sequence[str] = ()) -> str:
        """Render once for the whole run, in our own layout, so that the bytes do not depend on the Helm version."""
        archive = self._charts.archive(release.chart)
        digest = self._charts.digest(release.chart)
        inputs = [self._helm.program.path, digest, release.name, release.namespace, release.values, list(served)]
        key = hashlib.sha256(json.dumps([*inputs, kubernetes.bare], sort_keys=True).encode()).hexdigest()
        saved = self._scratch / f"manifest-{key}.yaml"
        if not saved.is_file():
            write_if_changed(saved, self._render(release, archive, kubernetes, served))
        return saved.read_text(encoding="utf-8")

    def objects(self, release: HelmRelease, kubernetes: Version, served: Sequence[str] = ()) -> list[Document]:
        return yaml_text.load_all(self.text(release, kubernetes, served))

    def _render(self, release: HelmRelease, archive: Path, kubernetes: Version, served: Sequence[str]) -> str:
        variable = f"{release.chart.variables}_values"
        try:
            objects = self._helm.template(
                archive,
                release=release.name,
                namespace=release.namespace,
                values=release.values,
                kubernetes=kubernetes,
                options=[f"--api-versions={api}" for api in (*release.assumed_apis, *served)],
            )
        except ChartRejected as error:
            raise Refusal(Problem(variable, f"helm cannot render {release.chart.file_name}: {error}")) from None
        text = yaml_text.dump_all(objects)
        secrets = [each["metadata"]["name"] for each in objects if each["kind"] == "Secret"]
        if secrets or PRIVATE_KEY.search(text):
            found = f"the Secret {', '.join(secrets)}" if secrets else "a private key"
            cause = f"these values put {found} in the manifest"
            remedy = "Set each tls.auto.method to cronJob, and create other Secrets apart from the chart."
            raise Refusal(Problem(variable, cause, remedy))
        return text


def unknown_values(archive: Path, values: Document, variable: str) -> Iterator[Problem]:
    """Find the values that the chart never reads. Its schema lets a misspelt key through."""
    defaults: Document = {}
    read: set[tuple[str, ...]] = set()
    with tarfile.open(archive) as members:
        unpacked = 0
        for member in members:
            unpacked += member.size
            CHART.check(unpacked, str(archive), "unpacks to at least")
            place = member.name.split("/")[1:]
            if place[:1] in (["values.yaml"], ["templates"]) and (file := members.extractfile(member)):
                text = file.read().decode(errors="replace")
                if place == ["values.yaml"]:
                    defaults = next(iter(load_documents(text, f"{archive}: values.yaml")), {})
                else:
                    read |= {tuple(found[1:].split(".")) for found in VALUE_REFERENCE.findall(text)}

    def unknown(given: Document, known: Document, parent: tuple[str, ...]) -> Iterator[Problem]:
        # Some keys have no default, and only the templates name them.
        named = {path[len(parent)] for path in read if path[: len(parent)] == parent and len(path) > len(parent)}
        # A mapping that the chart takes as a whole, such as a node selector, may hold anything.
        if parent in read and not named:
            return
        for key, value in given.items():
            path = (*parent, str(key))
            if key not in known and key not in named:
                hint = did_you_mean(str(key), {*map(str, known), *named})
                yield Problem(f"{variable}.{'.'.join(path)}", f"{archive.name} does not know this key", hint)
            elif isinstance(value, dict) and isinstance(known.get(key), dict) and known[key]:
                yield from unknown(value, known[key], path)

    return unknown(values, defaults, ())
