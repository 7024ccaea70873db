"""The real ansible-playbook inside the test's process, behind the interface of `subprocess.Popen`.

A run and its test never execute at the same time. The run goes on only while the test waits for it: in `communicate`,
in `wait`, for the next line of `stdout`, or in `wait_until`. In between it stands still, and the test may inject a
fault, kill it, or start a second run.
"""

import io
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import nullcontext, suppress
from contextvars import Context
from pathlib import Path

from ansible.cli.playbook import PlaybookCLI

from lab.memory.killed import Killed
from support.memory.ansible_caches import caches
from support.memory.ansible_lab import lab_attributes
from support.memory.ansible_state import ProcessState, fresh_ansible
from support.memory.ansible_worker import inline_workers

_unfinished = []


def step_unfinished_runs():
    """Let each started run go on to its next line of output, Talos call or sleep. Return whether there was a run."""
    runs = list(_unfinished)
    for run in runs:
        run.step()
    return bool(runs)


class InlineProcess:
    def __init__(self, command, directory, environment, lab=None):
        self.args, self.returncode = command, None
        self.stdout = _Output(self)
        self._null = Path(os.devnull).open()  # noqa: SIM115
        self._state = ProcessState(directory, environment)
        with self._state.applied():
            parent = Path.home() / ".ansible" / "tmp"
            parent.mkdir(parents=True, exist_ok=True)
            self._scratch = tempfile.mkdtemp(prefix="ansible-local-", dir=parent)
            ansible = fresh_ansible(self._null, self.stdout.writer, self._scratch)
        # An idle process gives the run a PID of its own, which the Lease names, and which a test can kill.
        self._placeholder = subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        self.pid = self._placeholder.pid
        workers = inline_workers(lab.scheduler if lab else None, self._null.fileno())
        self._state.add([*ansible, *workers, *caches(), *lab_attributes(lab, self)])
        self._lab, self._in_lab, self._got_signal = lab, None, False
        self._thread, self._error, self._pauses = None, None, False
        self._run_may_go, self._test_may_go = threading.Semaphore(0), threading.Semaphore(0)
        _unfinished.append(self)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if error_type:
            self.kill()
        self.wait()

    @property
    def is_killed(self):
        return self._got_signal or bool(self._in_lab and self._in_lab.is_killed)

    def poll(self):
        return self.returncode

    def kill(self):
        self._placeholder.kill()

    def wait(self, timeout=None):
        """`timeout` is ignored, because the product's own deadlines end a run on the virtual clock."""
        self._go_on(pauses=False)
        return self.returncode

    def communicate(self, timeout=None):
        self.wait()
        return self.stdout.read(), None

    def step(self):
        self._go_on(pauses=True)

    def checkpoint(self):
        """Called by the run. It gives the test its turn if the test wants one, and ends a run that was killed."""
        if self._pauses and not self.is_killed and threading.current_thread() is self._thread:
            self._test_may_go.release()
            self._run_may_go.acquire()
        if self.is_killed:
            if self._in_lab:
                self._in_lab.kill()
            raise Killed

    def _go_on(self, pauses):
        if self.returncode is not None:
            return
        self._pauses = pauses
        self._got_signal = not self._placeholder_answers()
        # Only a run that has to stand still half way needs a thread.
        with self._state.applied():
            if self._thread:
                self._run_may_go.release()
                self._test_may_go.acquire()
            elif pauses:
                self._thread = threading.Thread(target=self._main, daemon=True)
                self._thread.start()
                self._test_may_go.acquire()
            else:
                Context().run(self._main)
        if self._error:
            raise self._error

    def _placeholder_answers(self):
        """`poll` could still miss a signal that was sent a moment ago."""
        with suppress(BrokenPipeError):
            self._placeholder.stdin.write(b".")
        return bool(self._placeholder.stdout.read(1))

    def _main(self):
        code = -signal.SIGKILL
        try:
            if not self.is_killed:
                with self._lab.process() if self._lab else nullcontext() as self._in_lab:
                    PlaybookCLI.cli_executor(self.args)
        except SystemExit as stop:
            code = int(stop.code or 0)
            shutil.rmtree(self._scratch)
        except Killed:
            pass
        except BaseException as error:
            self._error = error
        finally:
            self.returncode = code
            _unfinished.remove(self)
            self._null.close()
            with self._placeholder:
                self.kill()
            self._test_may_go.release()


class _Output:
    """The reading end of the run's standard output and standard error."""

    def __init__(self, process):
        self._process = process
        self.unread = ""
        self.writer = _Writer(self, process)

    def __iter__(self):
        return iter(self.readline, "")

    def readline(self):
        while "\n" not in self.unread and self._process.poll() is None:
            self._process.step()
        line, newline, self.unread = self.unread.partition("\n")
        return line + newline

    def read(self):
        self._process.wait()
        text, self.unread = self.unread, ""
        return text


class _Writer(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, output, process):
        self._output, self._process = output, process

    def write(self, text):
        if not self._process.is_killed:
            self._output.unread += text
            self._process.checkpoint()
        return len(text)
