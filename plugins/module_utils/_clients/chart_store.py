"""Finding a chart's archive: the user's file, the copy in the collection, the cache, or one verified download."""

import hashlib
import re
from collections.abc import Mapping
from glob import escape
from pathlib import Path
from urllib.parse import urljoin

import yaml

from .._base import yaml_text
from .._base.charts import Chart
from .._base.errors import Problem, Refusal, TalosError
from .._base.limits import CHART
from .._base.text import read_file
from .._base.versions import RELEASE, Version
from .._base.yaml_text import Document
from .cache import Cache
from .files import PUBLIC, write_if_changed
from .image_factory import LIST_TIMEOUT
from .web import TIMEOUT, Web

EMBEDDED = Path(__file__).parents[3] / "charts"


class ChartStore:
    def __init__(self, web: Web, environment: Mapping[str, str], scratch: Path | None = None) -> None:
        self._cache = Cache(environment, scratch)
        self.cache = self._cache.folder / "charts"
        self._web = web
        self._listings: dict[Chart, Document] = {}
        self._recalled: dict[str, str] = {}
        # The digests that the cluster record lacks or has wrong, by the archive's name.
        self.learnt: dict[str, str] = {}

    def recall(self, digests: Mapping[str, str]) -> None:
        """Take the digests of the cluster record. They outrank an index, in which a version may have been replaced."""
        self._recalled.update(digests)

    def digest(self, chart: Chart) -> str:
        recalled = self._recalled.get(chart.file_name)
        digest = chart.pin or recalled or self._listed_digest(chart)
        if digest != (recalled or chart.pin):
            self.learnt[chart.file_name] = digest
        return digest

    def archive(self, chart: Chart) -> Path:
        digest = self.digest(chart)
        if chart.archive:
            if not chart.archive.is_file():
                raise Refusal(Problem(f"{chart.variables}_chart", f"{chart.archive} is not a file"))
            self._verify(chart, read_file(chart.archive, CHART), f"{chart.variables}_chart", str(chart.archive))
            return chart.archive
        name = f"charts/{chart.file_name}"

        def stored() -> Path | None:
            paths = (path for path in (EMBEDDED / chart.file_name, *self._cache.find(escape(name))) if path.is_file())
            return next((path for path in paths if hashlib.sha256(path.read_bytes()).hexdigest() == digest), None)

        if found := stored():
            return found
        with self._cache.writing(name) as path:
            # Another fork may have downloaded it while this one waited.
            if found := stored():
                return found
            write_if_changed(path, self._download(chart), PUBLIC)
        return path

    def versions(self, chart: Chart) -> set[Version]:
        """Return the versions that the chart's repository lists. Raise a TalosError if it lists none."""
        try:
            entries = self._entries(chart, LIST_TIMEOUT)
        except yaml.YAMLError:
            raise TalosError(f"{_index_url(chart)} is not YAML") from None
        listed = (str(yaml_text.dig(each, "version")) for each in entries if yaml_text.dig(each, "urls"))
        if versions := {Version.parse(each) for each in listed if RELEASE.fullmatch(each)}:
            return versions
        raise TalosError(f"{_index_url(chart)} does not list the chart {chart.name}")

    def _entries(self, chart: Chart, timeout: float = TIMEOUT) -> list[Document]:
        index = yaml_text.load(self._web.fetch(_index_url(chart), timeout=timeout).decode(errors="replace"))
        entries = yaml_text.dig(index, "entries", chart.name)
        return entries if isinstance(entries, list) else []

    def _listing(self, chart: Chart) -> Document:
        if chart not in self._listings:
            # Some repositories, such as Rook's, write their versions with a "v".
            spellings = (chart.version.bare, str(chart.version))
            listed = [each for each in self._entries(chart) if each.get("version") in spellings and each.get("urls")]
            if not listed:
                raise TalosError(f"{_index_url(chart)} does not list it")
            self._listings[chart] = listed[0]
        return self._listings[chart]

    def _listed_digest(self, chart: Chart) -> str:
        try:
            digest = str(self._listing(chart).get("digest")).lower().removeprefix("sha256:")
            if not re.fullmatch(r"[0-9a-f]{64}", digest):
                raise TalosError(f"{_index_url(chart)} gives it no digest")
        except (TalosError, yaml.YAMLError) as error:
            cause = f"{chart.file_name} has no built-in pin, and {error}"
            remedy = f"Check the version, or set {chart.variables}_sha256 to the archive's SHA-256."
            raise Refusal(Problem(f"{chart.variables}_version", cause, remedy)) from None
        return digest

    def _download(self, chart: Chart) -> bytes:
        try:
            url = urljoin(_index_url(chart), self._listing(chart)["urls"][0])
            content = self._web.fetch(url)
        except (TalosError, yaml.YAMLError) as error:
            remedy = f"Name a mirror, or set {chart.variables}_chart to a local archive."
            cause = f"{chart.file_name} could not be downloaded: {error}"
            raise Refusal(Problem(f"{chart.variables}_repo", cause, remedy)) from None
        self._verify(chart, content, f"{chart.variables}_repo", url)
        return content

    def _verify(self, chart: Chart, content: bytes, variable: str, origin: str) -> None:
        actual, digest = hashlib.sha256(content).hexdigest(), self.digest(chart)
        if actual == digest:
            return
        cause = f"{origin} has the SHA-256 digest {actual}, but {chart.file_name} must have {digest}"
        remedy = f"Check the archive and {chart.variables}_version."
        if not chart.pin and chart.file_name in self._recalled:
            remedy = f"The cluster has used that one. If you trust the new archive, set {chart.variables}_sha256."
        raise Refusal(Problem(variable, cause, remedy))


def _index_url(chart: Chart) -> str:
    return f"{chart.repository}/index.yaml"
