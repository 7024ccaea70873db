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
        self._thread = threading.Thread(target=self._loop, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Wait for the calls under way. Python aborts if it exits while a thread is inside OpenSSL."""
        self._stopped.set()
        self._thread.join()

    def spans(self) -> list[Span]:
        """Return the spans of time in which the API kept answering."""
        with self._lock:
            return list(self._spans)

    def errors(self, start: float, end: float) -> list[str]:
        with self._lock:
            return list(dict.fromkeys(text for moment, text in self._errors if start <= moment <= end))

    def _loop(self) -> None:
        calls: list[threading.Thread] = []
        while not self._stopped.is_set():
            calls = [call for call in calls if call.is_alive()]
            calls.append(threading.Thread(target=self._sample, daemon=True))
            calls[-1].start()
            self._stopped.wait(self._interval)
        for call in calls:
            call.join()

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
