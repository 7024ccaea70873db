"""The fault `late-kubelet`: for a while, Kubernetes keeps showing what a kubelet last reported."""

from lab import clock
from lab.seam import Host

FAULT = "late-kubelet"
# A kubelet reports its pods after its Node. With the fault, they take this much longer.
POD_FACTOR = 2


class Lag:
    """Counts from the start of the API, and from each moment at which a kubelet stops or starts."""

    def __init__(self) -> None:
        self._changes: dict[str, tuple[object, float]] = {}

    def host_changed(self, host: Host) -> None:
        state = host.up, host.boot_id, host.kubelet_started
        if host.name not in self._changes or self._changes[host.name][0] != state:
            self._changes[host.name] = state, clock.monotonic()

    def of_node(self, host: Host) -> float:
        """Return the seconds for which the Node keeps its old status."""
        return self._seconds_left(host, 1)

    def of_pods(self, host: Host) -> float:
        """Return the seconds for which the pods keep their old statuses."""
        return self._seconds_left(host, POD_FACTOR)

    def _seconds_left(self, host: Host, factor: float) -> float:
        if FAULT not in host.faults:
            return 0
        self.host_changed(host)
        return max(0, self._changes[host.name][1] + host.seconds_of(FAULT) * factor - clock.monotonic())
