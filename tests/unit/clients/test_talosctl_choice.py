"""Which talosctl and helm are chosen, and how they are downloaded. Scripts stand in for the programs."""

import hashlib
import io
import multiprocessing
import re
import tarfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from urllib3 import HTTPResponse

from ansible_collections.bronze.talos.plugins.module_utils._base import downloads
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor, Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.helm import Helm
from ansible_collections.bronze.talos.plugins.module_utils._clients.program_store import ProgramStore
from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl_choice import Talosctls
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._clients.web import Web
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.cluster import ProgramVariables
from ansible_collections.bronze.talos.plugins.module_utils._talos import talosctl_fit as fit
from support.in_process import PlainController

v = Version.parse
PLATFORM = downloads.this_platform()
ASSET = f"talosctl-{PLATFORM}"
HELM_ARCHIVE = f"helm-{downloads.HELM_VERSION}-{PLATFORM}.tar.gz"
INSTALL = fit.to_install(v("1.14.0"))


def script(version):
    return f'#!/bin/sh\necho >>"$0.asked"\necho v{version}\n'.encode()


def checksum_line(content, name):
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n".encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        self.wfile.write((content or b"")[: self.server.cut_at.get(self.path)])

    def log_message(self, *_):
        pass


class Mirror(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.cut_at, self.requests = {}, {}, []

    def release(self, version, content=None):
        content = content or script(version)
        self.files[f"/v{version}/{ASSET}"] = content
        others = checksum_line(b"", f"{ASSET}.bundle") + checksum_line(b"", f"x{ASSET}")
        self.files[f"/v{version}/sha256sum.txt"] = others + checksum_line(content, ASSET)


@pytest.fixture
def mirror():
    with Mirror() as server:
        Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


class Laptop:
    def __init__(self, folder, mirror):
        self.folder, self.mirror = folder, mirror
        self.cache = folder / "cache"
        self.path = []

    def install(self, *versions):
        for version in versions:
            self.path.append(self.folder / version)
            self.path[-1].mkdir()
            (self.path[-1] / "talosctl").write_bytes(script(version))
            (self.path[-1] / "talosctl").chmod(0o755)
        return self.path[-1] / "talosctl"

    def new_run(self):
        controller = PlainController(self.folder, [])
        controller.environment = {"PATH": ":".join(map(str, self.path)), "XDG_CACHE_HOME": str(self.cache)}
        return controller

    def clients(self, run=None, **variables):
        """Those of one task, in this run or a new one."""
        run = run or self.new_run()
        settings = parse_variables(ProgramVariables, {"talos_talosctl_repo": self.mirror.url, **variables})
        return Talosctls(settings, run, ProgramStore(Web(Transport(), {}), run))

    def helm(self):
        run = self.new_run()
        return Helm(run.environment, ProgramStore(Web(Transport(), {}), run), self.mirror.url)

    def refusal(self, need, run=None, **variables):
        with pytest.raises(Refusal) as caught:
            self.clients(run, **variables).choose(need)
        return str(caught.value)

    def cached(self):
        return [path.name for path in self.cache.rglob("*") if path.is_file() and not path.name.startswith(".lock-")]


@pytest.fixture
def laptop(tmp_path, mirror, monkeypatch):
    # Programs are also looked for beside Python, where the virtual environment has its own.
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    return Laptop(tmp_path, mirror)


def place_in(message):
    return Path(re.search(r"save it as (\S+)", message)[1])


@pytest.mark.parametrize(
    ("system", "machine", "talosctl", "helm"),
    [
        ("Linux", "x86_64", "linux-amd64", "linux-amd64"),
        ("Linux", "aarch64", "linux-arm64", "linux-arm64"),
        ("Linux", "armv7l", "linux-armv7", "linux-arm"),
        ("Darwin", "arm64", "darwin-arm64", "darwin-arm64"),
        ("Darwin", "x86_64", "darwin-amd64", "darwin-amd64"),
    ],
)
def test_the_urls_are_those_of_the_two_projects(monkeypatch, system, machine, talosctl, helm):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    defaults, platform = parse_variables(ProgramVariables, {}), downloads.this_platform()
    client = downloads.talosctl_download(defaults.talosctl_repo, v("1.14.0"), platform)
    release = "https://github.com/siderolabs/talos/releases/download/v1.14.0"
    assert (client.url, client.checksums_url) == (f"{release}/talosctl-{talosctl}", f"{release}/sha256sum.txt")
    packed = downloads.helm_download(defaults.helm_repo, platform)
    assert (
        packed.checksums_url == f"{packed.url}.sha256sum" == f"https://get.helm.sh/helm-v3.19.0-{helm}.tar.gz.sha256sum"
    )
    assert packed.member == f"{helm}/helm"


@pytest.mark.parametrize(
    ("need", "at_hand", "chosen"),
    [
        (fit.to_call(v("1.12.6")), ["1.14.0", "1.13.9", "1.12.2"], "1.12.2"),
        (fit.to_call(v("1.12.6")), ["1.12.9", "1.12.6"], "1.12.6"),
        (fit.to_call(v("1.12.6")), ["1.11.6", "1.14.0", "1.13.9"], "1.13.9"),
        (fit.to_call(v("1.14.0")), ["1.11.6", "1.12.6", "1.13.2"], "1.12.6"),
        (fit.to_call(v("1.14.0")), ["1.13.2"], "1.13.2"),
        (fit.to_call(None), ["1.12.6", "1.14.0-rc.1"], "1.14.0-rc.1"),
        (fit.to_render(Minor(1, 12), v("1.14.0")), ["1.11.6", "1.12.6"], "1.12.6"),
        (fit.to_render(Minor(1, 14), v("1.14.0")), ["1.12.6", "1.14.0-rc.1"], "1.14.0-rc.1"),
        (fit.to_install(v("1.13.9")), ["1.12.6", "1.13.6", "1.14.0"], "1.14.0"),
        (fit.to_read_older_in_maintenance(v("1.14.0")), ["1.14.0", "1.12.6"], "1.12.6"),
    ],
)
def test_the_best_client_anywhere_on_path_is_chosen_and_nothing_is_downloaded(laptop, need, at_hand, chosen):
    laptop.install(*at_hand)
    for _ in range(2):
        assert laptop.clients().choose(need).version == v(chosen)
        laptop.path.reverse()
    assert laptop.mirror.requests == []


@pytest.mark.parametrize(
    ("need", "at_hand", "downloaded"),
    [
        (fit.to_generate_secrets(v("1.11.6")), "1.11.6", "1.12.6"),
        (fit.to_generate_secrets(None), "1.11.6", "1.14.0"),
        (fit.to_call(v("1.12.6")), "1.9.5", "1.12.6"),
    ],
)
def test_a_client_that_is_too_old_for_the_job_is_passed_over(laptop, need, at_hand, downloaded):
    laptop.install(at_hand)
    laptop.mirror.release(downloaded)
    assert laptop.clients().choose(need).version == v(downloaded)


def test_a_client_in_the_current_folder_counts_only_if_a_shell_would_run_it(laptop, monkeypatch):
    laptop.install("1.14.1")
    monkeypatch.chdir(laptop.install("1.14.0").parent)
    laptop.path[-1] = "."
    assert laptop.clients().choose(INSTALL).version == v("1.14.1")
    assert not Path("talosctl.asked").exists()
    laptop.path.reverse()
    assert laptop.clients().choose(INSTALL).version == v("1.14.0")


def test_a_client_is_asked_for_its_version_once_in_a_run_and_only_until_the_best_is_found(laptop):
    laptop.install("1.12.6", "1.14.0", "1.13.9")
    run = laptop.new_run()
    for _ in range(3):
        assert laptop.clients(run).choose(INSTALL).version == v("1.14.0")
    asked = {path.parent.name: len(path.read_text()) for path in laptop.folder.glob("*/talosctl.asked")}
    assert asked == {"1.12.6": 1, "1.14.0": 1}


def test_a_broken_client_on_path_is_passed_over_and_named_if_there_is_no_other(laptop):
    broken = laptop.install("1.14.1")
    broken.write_bytes(b"\0")
    assert f"{broken} cannot be run" in laptop.refusal(INSTALL)
    laptop.install("1.14.0")
    assert laptop.clients().choose(INSTALL).version == v("1.14.0")


def test_twenty_forks_share_one_download_and_the_next_run_needs_none(laptop):
    laptop.install("1.12.6")
    laptop.mirror.release("1.14.0")
    run, processes = laptop.new_run(), multiprocessing.get_context("fork")
    together = processes.Barrier(20)

    def task():
        together.wait()
        assert laptop.clients(run).choose(INSTALL).version == v("1.14.0")

    forks = [processes.Process(target=task) for _ in range(20)]
    for fork in forks:
        fork.start()
    for fork in forks:
        fork.join()
    assert {fork.exitcode for fork in forks} == {0}
    assert laptop.clients().choose(fit.to_install(v("1.14.3"))).version == v("1.14.0")
    assert laptop.mirror.requests == ["/v1.14.0/sha256sum.txt", f"/v1.14.0/{ASSET}"]


@pytest.mark.parametrize(
    ("files", "cut_at", "cause"),
    [
        ({ASSET: script("1.14.0") + b"# tampered"}, None, "has the SHA-256 digest"),
        ({ASSET: script("1.14.0")[:-3]}, None, "has the SHA-256 digest"),
        ({}, 20, "cannot be reached"),
        ({"sha256sum.txt": b"<html>Log in to the network</html>"}, None, f"does not list {ASSET}"),
        ({"sha256sum.txt": None}, None, "the repository lacks it"),
    ],
)
def test_a_download_that_does_not_match_its_checksum_is_neither_run_nor_kept(laptop, files, cut_at, cause):
    laptop.mirror.release("1.14.0")
    laptop.mirror.files |= {f"/v1.14.0/{name}": content for name, content in files.items()}
    laptop.mirror.cut_at[f"/v1.14.0/{ASSET}"] = cut_at
    said = laptop.refusal(INSTALL)
    assert cause in said
    # A file that is known to be wrong must not be put in the cache by hand either.
    assert ("save it as" in said) == ("SHA-256" not in cause)
    assert laptop.cached() == []


def test_checksums_are_not_taken_from_a_redirect_to_plain_http(laptop, monkeypatch):
    asked = []

    def request(_web, _method, url, *_):
        asked.append(url)
        return HTTPResponse(status=302, headers={"Location": f"{laptop.mirror.url}/v1.14.0/sha256sum.txt"})

    monkeypatch.setattr(Web, "_request", request)
    assert "redirects to an address without HTTPS" in laptop.refusal(INSTALL, talos_talosctl_repo="https://mirror.test")
    assert asked == ["https://mirror.test/v1.14.0/sha256sum.txt"]


def test_checksums_that_a_mirror_wrote_on_windows_are_read(laptop):
    laptop.mirror.release("1.14.0")
    line = f"\ufeff{hashlib.sha256(script('1.14.0')).hexdigest().upper()} *{ASSET}\r\n"
    laptop.mirror.files["/v1.14.0/sha256sum.txt"] = line.encode()
    assert laptop.clients().choose(INSTALL).version == v("1.14.0")


def test_a_release_with_the_client_of_another_minor_version_is_not_kept(laptop):
    laptop.mirror.release("1.14.0", script("1.12.6"))
    assert "is talosctl v1.12.6" in laptop.refusal(INSTALL)
    assert ASSET not in laptop.cached()


def test_what_one_repository_served_is_never_used_for_another(laptop):
    laptop.mirror.release("1.14.0", script("1.14.0-rc.1"))
    assert laptop.clients().choose(INSTALL).version == v("1.14.0-rc.1")
    assert "the repository lacks it" in laptop.refusal(INSTALL, talos_talosctl_repo=f"{laptop.mirror.url}/other")


def test_without_a_network_the_message_says_where_to_put_the_file_and_that_is_enough(laptop):
    client = laptop.install("1.12.6")
    # The tests' own default: the repository's name cannot be looked up.
    default, run = {"talos_talosctl_repo": None}, laptop.new_run()
    said = laptop.refusal(INSTALL, run, **default)
    assert f"installing Talos v1.14.0 needs talosctl v1.14 or later, and {client} is v1.12.6" in said
    assert "Tests do not look up this name" in said
    assert f"get {downloads.TALOS_RELEASES}/v1.14.0/{ASSET} elsewhere" in said

    place_in(said).write_bytes(script("1.13.9"))
    assert f"The cached {place_in(said)} is talosctl v1.13.9" in laptop.refusal(INSTALL, **default)
    place_in(said).write_bytes(script("1.14.0"))
    place_in(said).chmod(0o644)
    assert laptop.clients(run, **default).choose(INSTALL).program.path == str(place_in(said))


def test_a_file_that_cannot_be_made_executable_runs_from_a_copy(laptop, monkeypatch):
    place = place_in(laptop.refusal(INSTALL))
    place.write_bytes(script("1.14.0"))

    def read_only(*_):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(Path, "chmod", read_only)
    assert laptop.clients().choose(INSTALL).version == v("1.14.0")


def test_a_failed_download_is_tried_once_in_a_run(laptop):
    run = laptop.new_run()
    assert laptop.refusal(INSTALL, run) == laptop.refusal(INSTALL, run)
    assert len(laptop.mirror.requests) == 1


def test_a_damaged_file_in_the_cache_is_replaced_and_a_killed_runs_leftover_removed(laptop):
    place = place_in(laptop.refusal(INSTALL))
    place.write_bytes(b"\0")
    place.with_name(f".{ASSET}.half").write_bytes(b"\0")
    laptop.mirror.release("1.14.0")
    assert laptop.clients().choose(INSTALL).version == v("1.14.0")
    assert sorted(laptop.cached()) == [ASSET, f"{ASSET}.asked"]


def test_without_a_cache_that_can_be_written_a_run_downloads_once_for_itself(laptop):
    laptop.cache.write_text("No folder can be made here, not even by root.")
    laptop.mirror.release("1.14.0")
    run = laptop.new_run()
    for _ in range(2):
        assert Path(laptop.clients(run).choose(INSTALL).program.path).is_relative_to(run.scratch)
    assert len(laptop.mirror.requests) == 2


def test_under_awx_the_remedy_is_the_execution_environment(laptop):
    run = laptop.new_run()
    run.under_awx = True
    assert f"{ASSET} as talosctl in the execution environment" in laptop.refusal(INSTALL, run)


def test_a_named_talosctl_is_used_for_everything_and_refused_by_name_where_it_does_not_fit(laptop):
    named = laptop.install("1.14.0", "1.12.6")
    laptop.mirror.release("1.14.0")
    assert laptop.clients(talos_talosctl=str(named)).for_calls(v("1.14.0")).program.path == str(named)
    said = laptop.refusal(INSTALL, talos_talosctl=str(named))
    assert said.startswith(f"talos_talosctl: {named} is talosctl v1.12.6, and installing Talos v1.14.0 needs")
    for wrong in (laptop.folder / "missing", laptop.folder):
        assert laptop.refusal(INSTALL, talos_talosctl=str(wrong)).startswith(f"talos_talosctl: {wrong} cannot be")
    assert laptop.clients(talos_talosctl=" Auto ").choose(INSTALL).version == v("1.14.0")
    assert laptop.mirror.requests == []


def test_an_import_without_a_network_warns_and_takes_an_older_client(laptop):
    laptop.install("1.12.6")
    run = laptop.new_run()
    assert laptop.clients(run).for_import(Minor(1, 13)).version == v("1.12.6")
    assert f"/v1.13.9/{ASSET}" in run.warnings[0]
    laptop.mirror.release("1.13.9")
    assert laptop.clients().for_import(Minor(1, 13)).version == v("1.13.9")


def helm_archive():
    packed, program = io.BytesIO(), script("3.19.0")
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(f"{PLATFORM}/helm")
        member.size = len(program)
        archive.addfile(member, io.BytesIO(program))
    return packed.getvalue()


def test_helm_is_downloaded_once_and_only_if_path_has_none(laptop):
    archive = helm_archive()
    laptop.mirror.files = {f"/{HELM_ARCHIVE}": archive, f"/{HELM_ARCHIVE}.sha256sum": checksum_line(b"", HELM_ARCHIVE)}
    with pytest.raises(Refusal, match=r"talos_helm_repo: .* has the SHA-256 digest"):
        laptop.helm().version()
    laptop.mirror.files[f"/{HELM_ARCHIVE}.sha256sum"] = checksum_line(archive, HELM_ARCHIVE)
    assert laptop.helm().version() == laptop.helm().version() == v("3.19.0")
    own = laptop.install("4.2.0")
    own.rename(own.with_name("helm"))
    assert laptop.helm().version() == v("4.2.0")
    assert len(laptop.mirror.requests) == 4


def test_helms_archive_can_be_put_in_the_cache_by_hand(laptop):
    with pytest.raises(Refusal) as caught:
        laptop.helm().version()
    place = place_in(str(caught.value))
    place.write_bytes(helm_archive()[:60])
    with pytest.raises(Refusal, match="it is not a complete archive"):
        laptop.helm().version()
    place.write_bytes(helm_archive())
    assert laptop.helm().version() == v("3.19.0")
