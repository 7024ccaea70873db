"""The Lease that names the one run which may write to a cluster."""

from contextlib import suppress

from ..._base import clock
from ..._base.errors import Problem, Refusal, TalosError
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import DELETED, LEASE, Kubernetes
from ..._clients.processes import describe_process
from .format import NAME, NAMESPACE
from .holder import PROCESS, RENEWALS, Holder

# Set while the playbook holds the Lease. Without it, the task that took the Lease gives it back.
WHOLE_RUN = "bronze.talos/whole-run"
# No other run can take a Lease that was claimed a moment ago, so the writes of one burst share a claim.
SECONDS_FRESH = 1


class Lease:
    def __init__(self, kubernetes: Kubernetes, holder: str, pid: int, duration: int) -> None:
        self._kubernetes = kubernetes
        self._holder = holder
        self._process = describe_process(pid)
        self._duration = duration
        self._renewer: clock.Repetition | None = None
        self._claimed_at = 0.0

    def hold(self, *, whole_run: bool = False) -> None:
        """Take or renew it, and keep renewing it until the task ends. Refuses if another run holds it."""
        began = clock.now().timestamp()
        if whole_run or not 0 <= began - self._claimed_at < min(SECONDS_FRESH, self._duration / 3):
            self._claim(whole_run)
            self._claimed_at = began
        if self._renewer is None:
            self._renewer = clock.current().repeat(self._duration / RENEWALS, self._claim_again)

    def refuse_if_taken(self) -> None:
        """Refuse if another run holds it, without taking it."""
        current = self._kubernetes.get(LEASE, NAME, NAMESPACE)
        if current and not self._is_ours(current):
            self._refuse_unless_expired(current)

    def renew(self) -> None:
        """Extend it if this run holds it. A Lease that was released, or that another run took, stays as it is."""

        def renewed(current: Document | None) -> Document | None:
            return self._renewed(current, whole_run=False) if current and self._is_ours(current) else None

        self._kubernetes.update(LEASE, NAME, NAMESPACE, renewed)

    def release(self) -> None:
        self._release(even_for_the_whole_run=True)

    def close(self) -> None:
        """Give the Lease back. A second call sends nothing, because the API may have been switched off since."""
        if renewer := self._renewer:
            self.abandon()
            renewer.join()
            # If the API is away, the Lease expires by itself.
            with suppress(TalosError):
                self._release(even_for_the_whole_run=False)

    def abandon(self) -> None:
        """Stop renewing the Lease without giving it back, for a job that has destroyed the API which held it."""
        if self._renewer:
            self._renewer.cancel()
        self._renewer = None

    def _claim(self, whole_run: bool) -> None:
        def claimed(current: Document | None) -> Document:
            if current and not self._is_ours(current):
                self._refuse_unless_expired(current)
            return self._renewed(current, whole_run)

        self._kubernetes.update(LEASE, NAME, NAMESPACE, claimed)

    def _renewed(self, current: Document | None, whole_run: bool) -> Document:
        now = self._kubernetes.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = current if current and self._is_ours(current) else {}
        is_held = "true" if whole_run else dig(ours, "metadata", "annotations", WHOLE_RUN)
        annotations = {PROCESS: self._process, WHOLE_RUN: is_held}
        return {
            "metadata": {
                "name": NAME,
                "namespace": NAMESPACE,
                "resourceVersion": dig(current, "metadata", "resourceVersion"),
                "annotations": {key: value for key, value in annotations.items() if value},
            },
            "spec": {
                "holderIdentity": self._holder,
                "leaseDurationSeconds": self._duration,
                "acquireTime": dig(ours, "spec", "acquireTime", default=now),
                "renewTime": now,
            },
        }

    def _refuse_unless_expired(self, lease: Document) -> None:
        holder = Holder.of(lease, self._kubernetes.now(), self._duration)
        if holder and holder.seconds_left:
            cause = f"another run is at work on this cluster: {holder.identity}"
            remedy = f"Let it finish. If it has died, its Lease expires in {holder.seconds_left:.0f} s."
            raise Refusal(Problem(f"Lease {NAMESPACE}/{NAME}", cause, remedy))

    def _claim_again(self) -> None:
        # A lost Lease shows at the next write, which claims it again.
        with suppress(TalosError):
            self._claim(whole_run=False)

    def _release(self, even_for_the_whole_run: bool) -> None:
        def released(current: Document | None) -> Document | None:
            is_kept = dig(current, "metadata", "annotations", WHOLE_RUN) and not even_for_the_whole_run
            return DELETED if current and self._is_ours(current) and not is_kept else None

        self._claimed_at = 0
        self._kubernetes.update(LEASE, NAME, NAMESPACE, released)

    def _is_ours(self, lease: Document) -> bool:
        return bool(dig(lease, "spec", "holderIdentity") == self._holder)
