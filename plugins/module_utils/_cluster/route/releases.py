"""Which releases exist: by the Image Factory and the charts' repositories, or else by the collection's own data."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from ..._base.compatibility.charts import CHART_SERIES
from ..._base.compatibility.kubernetes import LAST_KUBERNETES
from ..._base.compatibility.talos import TALOS_SERIES
from ..._base.errors import Problem, TalosError
from ..._base.versions import Minor, Version
from ..._clients.files import write_new
from ..._clients.image_factory import read_releases
from ..._contracts.release import InstalledChart
from ..risks.judge import KUBERNETES, TALOS
from ..session import Session


@dataclass(frozen=True)
class Listing:
    """A system's releases, without pre-releases."""

    releases: Sequence[Version]
    # The address that has listed them, or None for the collection's own data.
    source: str | None = None
    # Why the system's source did not list them.
    failure: str | None = None


def known_releases(system: str) -> list[Version]:
    """Return those of the collection's data."""
    if system == KUBERNETES:
        return sorted(LAST_KUBERNETES.values())
    rows = TALOS_SERIES if system == TALOS else CHART_SERIES[system]
    last_releases = filter(None, (row.last_release for row in rows.values()))
    return [Version(last.major, last.minor, patch) for last in last_releases for patch in range(last.patch + 1)]


def releases_of(system: str, series: Minor, listed: Sequence[Version]) -> list[Version]:
    """Where nothing is known of a minor version, its first release is the one that has to exist."""
    of_series = [each for each in listed if each.series == series]
    of_series = of_series or [each for each in known_releases(system) if each.series == series]
    return of_series or [Version(series.major, series.minor, 0)]


class Catalog:
    """Each source is asked only when it is needed, and once in a run, so that a route stays the same while it runs."""

    def __init__(self, session: Session, charts: Sequence[InstalledChart]) -> None:
        self._session = session
        self._charts = {each.system: each.chart for each in charts}
        self._listings = {KUBERNETES: Listing(known_releases(KUBERNETES))}

    def listing(self, system: str) -> Listing:
        if system not in self._listings:
            saved = self._session.run_file(f"releases-{system}")
            if not saved.exists():
                write_new(saved, json.dumps(self._ask(system)))
            releases, source, failure = json.loads(saved.read_text())
            versions = known_releases(system) if failure else sorted(map(Version.parse, releases))
            self._listings[system] = Listing(versions, source, failure)
        return self._listings[system]

    def releases(self, system: str, series: Minor) -> list[Version]:
        return releases_of(system, series, self.listing(system).releases)

    def warning_for(self, system: str, release: Version) -> Problem | None:
        """Say if a release on the way could not be looked up."""
        listing, subject = self.listing(system), f"{system} {release}"
        if listing.source and release not in listing.releases:
            cause = f"the route needs a release of {release.series}, and {listing.source} lists none"
            return Problem(subject, cause, "Add it there before the upgrade.")
        if release not in listing.releases:
            return Problem(subject, f"the route takes it, since the collection knows no release of {release.series}")
        if listing.failure:
            return Problem(subject, f"the route takes it from the collection's own data, since {listing.failure}")
        return None

    def _ask(self, system: str) -> tuple[list[str], str | None, str | None]:
        session, chart = self._session, self._charts.get(system)
        source = chart.repository if chart else session.settings.image_factory
        try:
            listed = session.charts.versions(chart) if chart else read_releases(session.web, source)
        except TalosError as error:
            return [], None, str(error)
        if not listed:
            return [], None, f"{source}/versions gave no list of releases"
        return [str(each) for each in listed if not each.prerelease], source, None
