"""Real proxies, and a laptop that reaches nothing but them. Use them only in a network namespace of the test's own."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import quote

from support.project import Project

# The two ends of the only link between the site and the laptop.
SITE, LAPTOP = "10.255.0.1", "10.255.0.2"
USER, PASSWORD = "operator", "MARKER-proxy_1"
TINYPROXY = """\
Listen {host}
Port {port}
LogLevel Critical
Timeout 600
"""


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class RealProxy:
    """microsocks or tinyproxy. It alone resolves the names in the file `hosts`."""

    def __init__(self, program, folder, host, port, *, has_password=True):
        self._program, self._host, self._port, self._has_password = program, host, port, has_password
        self._config, self.hosts = folder / f"tinyproxy-{port}.conf", folder / f"hosts-{port}"
        self.hosts.touch()
        self.process = None

    def url(self, password=PASSWORD):
        login = f"{USER}:{quote(password)}@" if self._has_password else ""
        return f"{'socks5h' if self._program == 'microsocks' else 'http'}://{login}{self._host}:{self._port}"

    def _command(self):
        if self._program == "microsocks":
            login = ["-u", USER, "-P", PASSWORD] if self._has_password else []
            return [self._program, "-i", self._host, "-p", str(self._port), *login]
        login = f"BasicAuth {USER} {PASSWORD}\n" if self._has_password else ""
        self._config.write_text(TINYPROXY.format(host=self._host, port=self._port) + login)
        return [self._program, "-d", "-c", str(self._config)]

    def start(self):
        own_hosts = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', str(self.hosts)]
        self.process = subprocess.Popen([*own_hosts, *self._command()], stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((self._host, self._port)) == 0:
                    return
            time.sleep(0.05)
        raise AssertionError(f"{self._program} did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def laptop():
    """Yield the prefix that runs a command in a second network namespace, whose only route leads to SITE."""
    holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        inside = [shutil.which("nsenter"), f"--net=/proc/{process.pid}/ns/net"]
        for prefix, command in (
            ([], f"link add name site type veth peer name laptop netns {process.pid}"),
            ([], f"address add {SITE}/30 dev site"),
            ([], "link set site up"),
            (inside, f"address add {LAPTOP}/30 dev laptop"),
            (inside, "link set laptop up"),
            (inside, "link set lo up"),
        ):
            subprocess.run([*prefix, "ip", *command.split()], check=True)
        try:
            yield inside
        finally:
            subprocess.run(["ip", "link", "delete", "site"], check=True)


class PrefixedProject(Project):
    """A project whose playbooks run behind a prefix, such as `nsenter`."""

    def __init__(self, directory, prefix):
        super().__init__(directory)
        self.prefix = prefix

    def command(self, playbook, *options, **variables):
        return [*self.prefix, *super().command(playbook, *options, **variables)]

    def spy_on_talosctl(self, real, script):
        """Run this shell text before each call of talosctl."""
        spy = self.directory / "talosctl-spy"
        spy.write_text(f'#!/bin/sh\n{script}\nexec {os.fspath(real)} "$@"\n')
        spy.chmod(0o755)
        self.set(talos_talosctl=str(spy))
