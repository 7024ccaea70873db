"""The loop that both probes share. It also runs in the pods, so it uses only the standard library."""

import threading
import time
from collections.abc import Callable

# Answers that are closer together than this many seconds belong to one span.
RESOLUTION = 1.0
TIMEOUT = 5.0

Span = tuple[float, float]


class Sampler:
    """Calls `attempt` at a fixed rate. Each call has its own thread, so one that hangs does not delay the next."""

    def __init__(self, attempt: Callable[[], object], interval: float) -> None:
        self._attempt, self._interval = attempt, interval
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._spans: list[Span] = []
        self._errors: list[tuple[float, str]] = []

    def start(self) -> None:
        threading.Thread(target=self._loop, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def spans(self) -> list[Span]:
        """Return the spans of time in which the API kept answering."""
        with self._lock:
            return list(self._spans)

    def errors(self, start: float, end: float) -> list[str]:
        with self._lock:
            return list(dict.fromkeys(text for moment, text in self._errors if start <= moment <= end))

    def _loop(self) -> None:
        while not self._stopped.is_set():
            threading.Thread(target=self._sample, daemon=True).start()
            self._stopped.wait(self._interval)

    def _sample(self) -> None:
        try:
            self._attempt()
        except Exception as error:
            with self._lock:
                self._errors.append((time.time(), str(error) or type(error).__name__))
            return
        with self._lock:
            now = time.time()
            if self._spans and now - self._spans[-1][1] <= RESOLUTION:
                self._spans[-1] = (self._spans[-1][0], now)
            else:
                self._spans.append((now, now))
