"""Each short cut of a render gives what talosctl itself gives."""

import json
import os

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Program
from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import ConfigRejected, Talosctl
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, parse_patches
from ansible_collections.bronze.talos.plugins.module_utils._config.sharing.templates import find_templates
from lab import programs
from support.in_process import run_module
from support.lab import needs_talosctl
from support.offline import PaperCluster

pytestmark = pytest.mark.usefixtures("offline_memo")

TEMPLATES = [
    """\
machine:
  certSANs: ["{a}", {word}, "{b}"]
  nodeLabels: {{rack: "{word}", zone: {other}, "{other}": "{word}", path: "a/{word}.{other}"}}
  env: {{NOTE: "{word} and {other} are words, and this line is long enough to be folded at {a}", BREAK: "\\n{word}"}}
  network:
    extraHostEntries: [{{ip: "{a}", aliases: [{word}]}}, {{ip: "{b}", aliases: [{other}]}}]
    interfaces:
      - {{interface: "{word}", addresses: ["{a}/24"]}}
      - {{deviceSelector: {{hardwareAddr: "{mac}"}}, dhcp: true}}
---
machine:
  network:
    interfaces: [{{interface: "{other}", mtu: 9000}}]
""",
    """\
apiVersion: v1alpha1
kind: LinkAliasConfig
name: lan
selector:
  match: mac(link.permanent_addr) == "{mac}"
---
apiVersion: v1alpha1
kind: LinkConfig
name: lan
addresses: [{{address: "{a}/24"}}, {{address: "{six}/64"}}]
routes: [{{gateway: "{b}"}}]
---
apiVersion: v1alpha1
kind: DummyLinkConfig
name: "{word}"
hardwareAddr: "{mac}"
---
apiVersion: v1alpha1
kind: StaticHostConfig
name: "192.0.2.9"
hostnames: ["{word}", "{other}"]
""",
]
TRICKY = "on y No null eth0 worker true lan e5 inf Rack-1 a_b".split()
words = st.sampled_from(TRICKY) | st.from_regex(r"[a-zA-Z][a-z0-9._-]{0,30}", fullmatch=True)
addresses = st.sampled_from(["10.0.0.1", "10.0.0.10", "0.0.0.0"]) | st.ip_addresses(v=4).map(str)
macs = st.sampled_from(["52:54:00:12:34:56", "52:54:00:99:99:99", "AA:BB:00:00:00:01"]) | st.binary(
    min_size=6, max_size=6
).map(lambda raw: raw.hex(":"))
sixes = st.sampled_from(["2001:db8::1", "2001:DB8::2", "2001:db8:0::3", "1:2:3:4:5:6:7:8"]) | st.ip_addresses(v=6).map(
    str
)
nodes = st.fixed_dictionaries(
    {"word": words, "other": words, "a": addresses, "b": addresses, "mac": macs, "six": sixes}
)


def plain_node(number):
    addresses = {"a": f"10.1.0.{number}", "b": f"10.2.0.{number}", "six": f"2001:db8::1{number}"}
    return {"word": f"w{number}", "other": f"o{number}", "mac": f"52:54:00:00:00:a{number}", **addresses}


@pytest.fixture(scope="module", params=[12, *(pytest.param(minor, marks=needs_talosctl(minor)) for minor in (13, 14))])
def talosctl(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    (folder / "talosctl").symlink_to(programs.own_talosctl(request.param))
    return Talosctl({"PATH": f"{folder}{os.pathsep}{os.defpath}"})


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return PaperCluster(tmp_path_factory.mktemp("base")).render().text


@settings(
    max_examples=int(os.environ.get("BRONZE_EXAMPLES") or 40),
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(st.sampled_from(TEMPLATES), nodes)
@example(TEMPLATES[0], plain_node(7) | {"word": "twin", "other": "twin"})
@example(TEMPLATES[0], plain_node(7) | {"word": "on", "mac": "52:54:00:12:34:56"})
def test_a_filled_template_is_byte_for_byte_what_talosctl_makes(talosctl, base, template, values):
    def patches_of(values):
        return tuple(parse_patches(Origin("host", "patch"), template.format(**values)))

    def merged(texts):
        try:
            return talosctl.patch(base, texts)
        except ConfigRejected:
            return None

    # Three like it, so that it gets a template however odd it is, and one unlike it in every value.
    group = [patches_of(values | {"b": f"10.9.9.{number}"}) for number in range(3)]
    own = patches_of(values)
    filling = find_templates({own, *group, patches_of(plain_node(1))}, base).get(own)
    if filling and (template := merged(filling.template)) and (real := merged([patch.text for patch in own])):
        assert filling.fill(template) == real


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Twelve workers with addresses of their own. `runs` counts talosctl's commands."""
    project = PaperCluster(tmp_path)
    for number in range(10):
        patch = TEMPLATES[1].replace('name: "{word}"', "name: dummy").format(**plain_node(number))
        project.add_host("talos_worker", f"n{number}", ansible_host=f"192.0.2.{100 + number}", talos_patches=patch)
    project.runs, run = [], Program.run
    monkeypatch.setattr(
        Program, "run", lambda self, words, *more: project.runs.append(words[0]) or run(self, words, *more)
    )
    return project


def render(fleet, **keywords):
    fleet.runs.clear()
    run_module(fleet.directory, "talos_render", **keywords)
    return fleet.runs.count("machineconfig"), fleet.runs.count("validate")


def test_alike_nodes_share_a_patching_and_each_config_is_validated_once(fleet):
    assert render(fleet, check_mode=True) == render(fleet) == (2 + 2, 2 + 10)
    together = fleet.config("n7")
    assert render(fleet) == (2 + 2, 0)
    assert fleet.render("n7") == together

    assert render(fleet, talos_node_labels={"new": "label"})[1] == 12
    (remembered,) = (fleet.home / ".cache/bronze-talos/verdicts").iterdir()
    assert all(len(line) == 32 and int(line, 16) for line in remembered.read_text().splitlines())


def test_hosts_with_files_of_their_own_share_a_patching_too(fleet):
    for number in range(10):
        fleet.write(f"host_patches/n{number}/names.yaml", f"machine: {{certSANs: [name{number}]}}")
    assert render(fleet)[0] == 2 + 2
    together = fleet.config("n7")
    assert together.main["machine"]["certSANs"] == ["name7"]
    assert fleet.render("n7") == together


def test_a_value_that_only_one_node_has_wrong_is_blamed_on_its_patch_each_time(fleet):
    for number in range(10):
        fleet.set(
            f"n{number}",
            talos_patches=json.dumps({"machine": {"nodeLabels": {"rack": f"r{number}" + "-" * (number == 4)}}}),
        )
    for _ in range(2):
        with pytest.raises(Refusal, match=r"^n4: talos_patches\[0\]: .*r4-"):
            render(fleet)


def test_a_verdict_holds_only_for_its_talosctl(fleet, monkeypatch):
    render(fleet)
    monkeypatch.setattr(Talosctl, "version", Version(1, 12, 99))
    assert render(fleet)[1] == 12
