"""The etcd CA's passes against three real members, each restarted with the files that Talos writes from its config."""

import subprocess
from base64 import b64decode
from itertools import count

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.edits import Level, edited
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import Bundles, pem
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.steps import plan_steps
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from lab.kube.pki import Authority
from lab.kube.trust import Secrets
from lab.network import LoopbackBlock
from support.lab import BIN, wait_until
from support.offline import bundle_text


def talosctl(*arguments, stdin=None):
    return subprocess.run(
        [BIN / "talosctl", *arguments], input=stdin, capture_output=True, text=True, check=True
    ).stdout


def generated(bundle, kind):
    options = "--with-secrets=/dev/stdin", "--with-docs=false", f"--output-types={kind}", "--output=-"
    return talosctl("gen", "config", "lab", "https://192.0.2.10:6443", *options, stdin=bundle.text)


@pytest.fixture(scope="module")
def bundles():
    fresh = Bundle.parse(bundle_text(1), "fresh")
    return Bundles.replacing(Bundle.parse(bundle_text(), "old"), fresh, ["etcd_ca", "talos_ca"])


class Member:
    def __init__(self, folder, address, peers):
        self.folder, self.address, self.peers, self.process = folder, address, peers, None
        folder.mkdir()

    def boot(self, config):
        self.stop()
        self.config = config
        authority = Authority(self.folder, "etcd", Secrets.of(config.documents.values()).etcd)
        self.pair, self.trusted = authority.issue("member", hosts=[self.address, "127.0.0.1"]), self.folder / "ca.crt"
        self.trusted.write_bytes(b64decode(config.main["cluster"]["etcd"]["ca"]["crt"]))
        tls = {"cert-file": self.pair.certificate, "key-file": self.pair.key, "trusted-ca-file": self.trusted}
        options = {
            "name": self.address,
            "data-dir": self.folder / "data",
            "initial-cluster": ",".join(f"{each}=https://{each}:2380" for each in self.peers),
            **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), f"https://{self.address}:2380"),
            **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), f"https://{self.address}:2379"),
            **{
                side + key: value
                for side in ("", "peer-")
                for key, value in {**tls, "client-cert-auth": "true"}.items()
            },
            "heartbeat-interval": 50,
            "election-timeout": 500,
        }
        with (self.folder / "log").open("a") as log:
            flags = (f"--{key}={value}" for key, value in options.items())
            self.process = subprocess.Popen([BIN / "etcd", *flags], stdout=log, stderr=log)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def ask(self, server, *arguments):
        """As this node's API server would. None if it fails."""
        tls = f"--cacert={self.trusted}", f"--cert={self.pair.certificate}", f"--key={self.pair.key}"
        command = [
            BIN / "etcdctl",
            f"--endpoints=https://{server.address}:2379",
            *tls,
            "--command-timeout=2s",
            *arguments,
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return None if done.returncode else done.stdout


@pytest.fixture
def members(tmp_path, bundles):
    block = LoopbackBlock()
    addresses, config = (
        [block.address(1, index) for index in range(3)],
        MachineConfig(generated(bundles.old, "controlplane")),
    )
    ring = [Member(tmp_path / address, address, addresses) for address in addresses]
    try:
        for member in ring:
            member.boot(config)
        wait_until(lambda: all(member.ask(member, "put", "first", "kept") for member in ring), "etcd")
        yield ring
    finally:
        for member in ring:
            member.stop()
        block.http_socket.close()


def test_talos_signs_with_the_first_certificate_of_a_field_that_has_two(bundles):
    """talosctl signs a talosconfig by the function with which a node signs etcd's certificates."""
    config = edited(MachineConfig(generated(bundles.old, "controlplane")), bundles, {"etcd_ca": Level.ISSUE})
    doubled = config.main["cluster"]["etcd"]["ca"]
    assert pem(doubled["crt"]).count("BEGIN") == 2
    bundle = Bundle({**bundles.old.data, "certs": {**bundles.old.data["certs"], "os": doubled}}, "doubled")
    issued = yaml.safe_load(generated(bundle, "talosconfig"))["contexts"]["lab"]["crt"]
    assert bundles.new.authority("etcd").has_issued(b64decode(issued))


@pytest.mark.extended
def test_every_member_serves_every_other_after_each_restart_of_the_three_passes(members, bundles, tmp_path):
    outsider, numbers = Member(tmp_path / "outsider", members[0].address, []), count()
    authority = Authority(outsider.folder, "old", Secrets.of(members[0].config.documents.values()).etcd)
    outsider.pair, outsider.trusted = authority.issue("outsider"), members[0].trusted
    assert outsider.ask(members[0], "get", "first")
    passes = [step for step in plan_steps(["etcd_ca"], overlaps=False) if step.levels]
    assert len(passes) == 3
    for step in passes:
        for member in members:
            member.boot(edited(member.config, bundles, step.levels))
            for other in members:
                key = f"key{next(numbers)}"
                wait_until(lambda: member.ask(other, "put", key, "x") and other.ask(member, "get", key), step.name, 30)  # noqa: B023
    assert all("kept" in member.ask(member, "get", "first") for member in members)
    assert outsider.ask(members[0], "get", "first") is None


@pytest.mark.extended
def test_a_member_that_signs_before_the_others_accept_is_shut_out(members, bundles):
    first, second, _ = members
    first.boot(edited(first.config, bundles, {"etcd_ca": Level.ISSUE}))
    wait_until(lambda: "unknown authority" in (second.folder / "log").read_text(), "the peers' refusal", 30)
    wait_until(lambda: second.ask(second, "put", "later", "x"), "the others' quorum", 30)
    assert first.ask(first, "get", "later") is None
