"""Both probes, for the length of one step."""

import time
from collections.abc import Iterator, Sequence

from conformance.cluster import Cluster
from conformance.gaps import Gap, Notice, find_gaps, mark_announced
from conformance.probes.pods import PodWatcher
from conformance.probes.sampling import Sampler
from conformance.results import NOT_MEASURED

ENDPOINT_INTERVAL = 0.25


class Measurement:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._endpoint = Sampler(cluster.api.probe_endpoint, ENDPOINT_INTERVAL)
        self._pods = None if cluster.options.on_lab else PodWatcher(cluster.api)
        self._start = self._end = 0.0

    def start(self) -> None:
        self._start = time.time()
        self._endpoint.start()
        if self._pods:
            self._pods.start()

    def settle(self) -> None:
        """Wait until both probes have had an answer after this moment, so that no gap is cut short."""
        now = time.time()
        self._cluster.wait("the endpoint to answer", lambda: self._endpoint_problems(now))
        if pods := self._pods:
            now = time.time()
            self._cluster.wait("the probe in the pods to report", lambda: pods.silent_pods(now))
        self._end = time.time()

    def stop(self) -> None:
        self._end = self._end or time.time()
        self._endpoint.stop()
        if self._pods:
            self._pods.stop()

    def endpoint_gaps(self, notices: Sequence[Notice]) -> list[Gap] | str:
        if not (spans := self._endpoint.spans()):
            return NOT_MEASURED
        gaps = find_gaps(spans, self._start, self._end)
        for gap in gaps:
            gap.detail = "; ".join(self._endpoint.errors(gap.start, gap.end)[:3]) or "no answer in time"
        return mark_announced(gaps, notices, for_pods=False)

    def pod_gaps(self, notices: Sequence[Notice]) -> list[Gap] | str:
        gaps = self._pods.gaps(self._start, self._end) if self._pods else None
        if gaps is None:
            return NOT_MEASURED
        return mark_announced(gaps, notices, for_pods=True)

    def _endpoint_problems(self, since: float) -> Iterator[str]:
        if not any(last >= since for _, last in self._endpoint.spans()):
            yield from self._endpoint.errors(since, time.time())[-1:] or ["it has not answered"]
