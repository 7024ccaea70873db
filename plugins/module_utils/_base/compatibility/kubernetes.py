"""The minor versions of Kubernetes that `removals.py` covers, and the last known release of each."""

from ..versions import Version

# Source: https://github.com/kubernetes/kubernetes/tags
LAST_KUBERNETES = {
    release.series: release
    for release in map(
        Version.parse, ("1.30.14", "1.31.14", "1.32.13", "1.33.13", "1.34.10", "1.35.12", "1.36.8", "1.37.3")
    )
}
NEWEST_KUBERNETES = max(LAST_KUBERNETES)
