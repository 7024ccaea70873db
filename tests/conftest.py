import gc
import os
import socket
import tempfile

import pytest

from lab import programs
from lab.memory import memo

# The labs in memory make many short-lived objects, and the default of 700 makes the collector run all the time.
gc.set_threshold(100_000, 20, 100)
# Where talosctl and helm are downloaded from by default.
PUBLIC_HOSTS = ("github.com", "get.helm.sh")


def pytest_configure(config):
    """One memo of offline calls for the session and its workers, unless LAB_MEMO names one that outlasts it."""
    if not os.environ.get(memo.VARIABLE):
        folder = tempfile.TemporaryDirectory(prefix="lab-memo-")
        config.add_cleanup(folder.cleanup)
        os.environ[memo.VARIABLE] = folder.name


@pytest.fixture(scope="session", autouse=True)
def _no_public_downloads():
    """A test that names no repository for talosctl or helm finds the network down, and dials nobody.

    Programs inherit a proxy for HTTPS, which is a port that this fixture holds closed. Code in this process may have
    been given another environment, so it cannot look up the hosts' names either.
    """
    look_up = socket.getaddrinfo

    def without_public_hosts(host, *arguments, **keywords):
        if host in PUBLIC_HOSTS:
            raise socket.gaierror(socket.EAI_NONAME, "Tests do not look up this name")
        return look_up(host, *arguments, **keywords)

    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.setenv("https_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        # kubectl, helm and the modules of kubernetes.core would take the proxy to a lab's addresses too.
        patch.setenv("no_proxy", "127.0.0.0/8,fd00:1ab::/32")
        patch.setattr(socket, "getaddrinfo", without_public_hosts)
        yield


@pytest.fixture
def offline_memo(monkeypatch):
    """Each distinct offline call of talosctl or helm runs once in a session, as it does for a lab in memory."""
    # A conftest is read before Ansible's collection loader is set up, so it must not import the collection yet.
    from support.memory.offline import Program, remembering_run

    monkeypatch.setattr(Program, "run", remembering_run())


@pytest.fixture(scope="session", autouse=True)
def _newer_clients(tmp_path_factory):
    """Folders for PATH with the clients of LAB_PROGRAMS, so that not every test downloads them from its lab."""
    folders = []
    for client in filter(None, map(programs.own_talosctl, programs.NEWER_TALOSCTLS)):
        folders.append(tmp_path_factory.mktemp("client"))
        (folders[-1] / "talosctl").symlink_to(client)
    os.environ["BRONZE_NEWER_CLIENTS"] = os.pathsep.join(map(str, folders))
