"""Updating `talos_metrics_file`, which jobs and clusters share. A fault here is a warning, and never fails a job."""

import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..._base.errors import Problem, Refusal, TalosError, name_some
from ..._base.text import as_text, read_file
from ..._base.waiting import wait_for
from ..._clients.files import PUBLIC, write_if_changed
from ..._inventory.settings import parse_variables
from ..._inventory.variables.metrics import MetricsVariables
from ..context import Context
from ..durability import require_durable
from .samples import HEADER, ClusterSamples, Samples

VARIABLE = "talos_metrics_file"
# A job holds the lock for a few milliseconds.
LOCK_TIMEOUT = 30

Change = Callable[[ClusterSamples], None]


def metrics_file_of(context: Context, host: str) -> Path | None:
    """It needs no valid inventory. A wrong value is left to the inventory's validation, which reports it."""
    with suppress(Refusal):
        if value := context.controller.variables(host).get(VARIABLE):
            return parse_variables(MetricsVariables, {VARIABLE: value}).metrics_file
    return None


def update_metrics(context: Context, path: Path | None, cluster: str, change: Change) -> None:
    if path is None or not cluster or context.check_mode:
        return
    try:
        # A link stays a link, and jobs that reach the file by different paths share one lock.
        _update(context, Path(os.path.realpath(path)), cluster, change)
    except ModuleNotFoundError:
        _warn(context, f"it needs prometheus-client. Run `{sys.executable} -m pip install prometheus-client`")
    except OSError as error:
        _warn(context, f"{error.filename or path}: {error.strerror}")
    except TalosError as error:
        _warn(context, str(error))


def _warn(context: Context, cause: str) -> None:
    context.controller.warn(str(Problem(f"{VARIABLE} was not updated", cause)))


def _update(context: Context, path: Path, cluster: str, change: Change) -> None:
    if path.exists() and not path.is_file():
        raise Refusal(Problem(str(path), "it is not a regular file", "Name a file, such as talos.prom."))
    require_durable(context, path, "the metrics", "Put the file on a mounted volume.")
    _create_folder(path.parent)
    with _locked(context, path.with_name(f".{path.name}.lock")):
        samples = _read(context, path)
        change(ClusterSamples(samples, cluster))
        write_if_changed(path, samples.as_text(), PUBLIC)


def _read(context: Context, path: Path) -> Samples:
    content = read_file(path) if path.exists() else b""
    text = as_text(content)
    if text.strip() and HEADER not in text:
        raise Refusal(Problem(str(path), "bronze.talos has not written this file", "Name another, or delete it."))
    samples = Samples(text)
    if samples.bad_lines:
        copy = path.with_name(f"{path.name}.damaged")
        write_if_changed(copy, content)
        numbers = name_some(list(map(str, samples.bad_lines)))
        cause = f"these lines are not metrics of bronze.talos, and were dropped: {numbers}"
        context.controller.warn(str(Problem(str(path), cause, f"The old content is in {copy}.")))
    return samples


def _create_folder(folder: Path) -> None:
    """node_exporter runs as another user, so the umask does not apply."""
    if not folder.exists():
        _create_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(0o755)


@contextmanager
def _locked(context: Context, lock: Path) -> Iterator[None]:
    """The metrics file is replaced at each update, so the lock is a file of its own."""
    descriptor = _open_lock(lock)

    def blocker() -> str | None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "another job holds it"
        return None

    try:
        wait_for(f"the lock {lock}", blocker, LOCK_TIMEOUT, say=lambda _: None)
        yield
    finally:
        os.close(descriptor)


def _open_lock(lock: Path) -> int:
    """NFS locks only a file that is open for writing. Elsewhere, reading is enough to lock another user's file."""
    with suppress(FileExistsError):
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o664)
        return descriptor
    try:
        return os.open(lock, os.O_RDWR)
    except PermissionError:
        return os.open(lock, os.O_RDONLY)
