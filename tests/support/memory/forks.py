"""Many cases from one built cluster: each runs in a fork of this process, and the lab's folder is put back after it."""

import gc
import os
import pickle
import shutil
import signal
import stat
import sys
import traceback
from pathlib import Path

import pytest


class Checkpoint:
    """The state of an in-memory lab and of its folder. Change neither in this process while it is in use."""

    def __init__(self, lab):
        self._root, self._log = str(lab.world.layout.root), str(lab.world.layout.log)
        self._saved = {path: (status, _content(Path(path), status)) for path, status in self._scan().items()}

    def run(self, case, *arguments):
        """Return what `case(*arguments)` returns in a fork, which must be picklable. Its failure fails the caller."""
        fork = Fork(self)
        if fork.is_child:
            fork.end_with(case, *arguments)
        return fork.result()

    def run_each(self, case, arguments):
        """Return `case(argument)` for each argument. All of them run, and one failure names all that failed."""
        results, failures = [], {}
        for argument in arguments:
            try:
                results.append(self.run(case, argument))
            except AssertionError as error:
                failures[repr(argument)] = str(error)
        if failures:
            raise AssertionError(
                f"These cases failed: {', '.join(failures)}. The first:\n{next(iter(failures.values()))}"
            )
        return results

    def _scan(self):
        """Folders come before what they hold. The lab's log stays, so that it tells of every case."""
        found = dict(_entries(self._root))
        found.pop(self._log, None)
        return found

    def restore(self):
        kept = set()
        for path, status in reversed(self._scan().items()):
            if path in self._saved and _is_same(status, self._saved[path][0]):
                kept.add(path)
            elif stat.S_ISDIR(status.st_mode):
                shutil.rmtree(path)
                kept -= {each for each in kept if each.startswith(f"{path}/")}
            else:
                Path(path).unlink()
        for path, (status, content) in self._saved.items():
            if path not in kept:
                _create(Path(path), status, content)
                self._saved[path] = os.lstat(path), content


class Fork:
    """Forks this process. The child has to call `end_with`, and the parent `result`."""

    def __init__(self, checkpoint):
        self.checkpoint = checkpoint
        self._reader, self._writer = os.pipe()
        _flush()
        # A collection in the child would touch, and so copy, every page of the parent.
        gc.freeze()
        self._child = os.fork()
        self.is_child = self._child == 0
        if self.is_child:
            os.close(self._reader)
        else:
            gc.unfreeze()
            os.close(self._writer)

    def end_with(self, case, *arguments):
        """Send the outcome of `case(*arguments)` to the parent, and end the process."""
        try:
            try:
                report = pickle.dumps(("passed", case(*arguments)))
            except pytest.skip.Exception as skip:
                report = pickle.dumps(("skipped", skip.msg))
            except BaseException:
                report = pickle.dumps(("failed", traceback.format_exc()))
            _flush()
            with os.fdopen(self._writer, "wb") as pipe:
                pipe.write(report)
        finally:
            os._exit(0)

    def result(self):
        """Wait for the child, and put the lab's folder back."""
        try:
            with os.fdopen(self._reader, "rb") as pipe:
                report = pipe.read()
        except BaseException:
            os.kill(self._child, signal.SIGKILL)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])
            self.checkpoint.restore()
        assert report, f"the case ended with {code}, and without a result"
        outcome, value = pickle.loads(report)
        if outcome == "skipped":
            pytest.skip(value)
        if outcome == "failed":
            raise AssertionError(value)
        return value


def _entries(folder):
    """Yield each path with its status. The paths are text, since hashing and comparing a `Path` is slow."""
    for entry in os.scandir(folder):
        yield entry.path, entry.stat(follow_symlinks=False)
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path)


def _flush():
    sys.stdout.flush()
    sys.stderr.flush()


def _is_same(now, before):
    if stat.S_ISDIR(now.st_mode):
        return now.st_mode == before.st_mode
    fields = ("st_mode", "st_ino", "st_size", "st_mtime_ns")
    return all(getattr(now, name) == getattr(before, name) for name in fields)


def _content(path, status):
    if stat.S_ISLNK(status.st_mode):
        return path.readlink()
    return path.read_bytes() if stat.S_ISREG(status.st_mode) else None


def _create(path, status, content):
    if stat.S_ISLNK(status.st_mode):
        path.symlink_to(content)
        return
    if stat.S_ISDIR(status.st_mode):
        path.mkdir()
    else:
        path.write_bytes(content)
    path.chmod(stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
