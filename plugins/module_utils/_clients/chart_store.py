"""Finding a chart's archive: the user's file, the copy in the collection, the cache, or one verified download."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urljoin

import yaml

from .._model import yaml_text
from .._model.charts import Chart
from .._model.errors import Problem, Refusal, TalosError
from .files import PUBLIC, write_if_changed
from .web import Web

EMBEDDED = Path(__file__).parents[3] / "charts"


class ChartStore:
    def __init__(self, environment: Mapping[str, str]) -> None:
        home = Path(environment.get("HOME") or Path.home())
        self.cache = Path(environment.get("XDG_CACHE_HOME") or home / ".cache") / "bronze-talos" / "charts"
        self._web = Web(environment)

    def archive(self, chart: Chart) -> Path:
        digest = chart.digest
        if chart.archive:
            if not chart.archive.is_file():
                raise Refusal(Problem(f"{chart.variables}_chart", f"{chart.archive} is not a file"))
            _verify(chart, chart.archive.read_bytes(), f"{chart.variables}_chart", str(chart.archive))
            return chart.archive
        cached = self.cache / chart.file_name
        for path in (EMBEDDED / chart.file_name, cached):
            if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest:
                return path
        write_if_changed(cached, self._download(chart), PUBLIC)
        return cached

    def _download(self, chart: Chart) -> bytes:
        index_url = f"{chart.repository}/index.yaml"
        try:
            index = yaml_text.load(self._web.fetch(index_url).decode(errors="replace"))
            releases = yaml_text.dig(index, "entries", chart.name, default=[])
            urls = [url for each in releases if each.get("version") == chart.version.bare for url in each["urls"]]
            if not urls:
                raise TalosError(f"{index_url} does not list it")
            url = urljoin(index_url, urls[0])
            content = self._web.fetch(url)
        except (TalosError, yaml.YAMLError) as error:
            remedy = f"Name a mirror, or set {chart.variables}_chart to a local archive."
            cause = f"{chart.file_name} could not be downloaded: {error}"
            raise Refusal(Problem(f"{chart.variables}_repo", cause, remedy)) from None
        _verify(chart, content, f"{chart.variables}_repo", url)
        return content


def _verify(chart: Chart, content: bytes, variable: str, origin: str) -> None:
    if (actual := hashlib.sha256(content).hexdigest()) != chart.digest:
        cause = f"{origin} has the SHA-256 digest {actual}, but {chart.file_name} must have {chart.digest}"
        raise Refusal(Problem(variable, cause, f"Check the archive and {chart.variables}_version."))
