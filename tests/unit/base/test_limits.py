import os
import re
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import limits, text, yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.charts import Chart
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.limits import MIB, SizeLimit, in_mib
from ansible_collections.bronze.talos.plugins.module_utils._base.text import read_file, text_if_readable
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.chart_store import ChartStore
from ansible_collections.bronze.talos.plugins.module_utils._cluster.hook_files import hook_file_problems
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.manifests import unknown_values
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.user_objects import load_documents
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.module_utils._config.user_files import UserFiles
from ansible_collections.bronze.talos.plugins.module_utils._inventory.hosts import InventoryHost, load_clusters
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.talhelper.substitution import parse_dotenv
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.client_configs import (
    kubeconfig_identity,
    talosconfig_identity,
)
from support.nested_aliases import NESTED_ALIASES

PAGE = Path(__file__).parents[3] / "docs" / "reference" / "limits.md"
NESTED_MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 8))
TOO_MANY_VALUES = r"its aliases expand to at least [\d,]+ values, and the limit is 1,000,000\. Use fewer aliases"


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def test_a_large_file_is_refused_unread(tmp_path, monkeypatch):
    path = sparse(tmp_path / "p.yaml", 300 * MIB)
    monkeypatch.delattr(Path, "read_bytes")
    with pytest.raises(Refusal, match=r"p\.yaml: it is 300 MiB, and the limit is 16 MiB\. .*split it"):
        read_file(path)
    assert text_if_readable(path) == ""
    [problem] = hook_file_problems(None, "talos_start_tasks", path)
    assert problem.cause == "it is 300 MiB, and the limit is 16 MiB"


def test_a_file_may_reach_its_limit(tmp_path):
    assert len(read_file(sparse(tmp_path / "a", 10), SizeLimit(10, ""))) == 10
    with pytest.raises(Refusal):
        read_file(sparse(tmp_path / "a", 11), SizeLimit(10, ""))


def test_a_vault_file_has_room_for_its_encoding(tmp_path):
    assert read_file(sparse(tmp_path / "a", 17 * MIB, text.VAULT_HEADER))
    with pytest.raises(Refusal, match="the limit is 66 MiB"):
        read_file(sparse(tmp_path / "a", 67 * MIB, text.VAULT_HEADER))


def test_a_device_is_refused_unless_it_is_the_empty_one():
    assert read_file(Path(os.devnull)) == b""
    with pytest.raises(Refusal, match="it is a device"):
        read_file(Path("/dev/zero"))


def test_a_pipe_without_a_writer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "WRITER_TIMEOUT", 0)
    os.mkfifo(tmp_path / "p.yaml")
    with pytest.raises(Refusal, match="it is a pipe, and nothing writes to it"):
        read_file(tmp_path / "p.yaml")
    assert text.is_vaulted(tmp_path / "p.yaml")


def test_a_pipe_is_read_up_to_the_limit():
    def read_piped(content):
        reader, writer = os.pipe()
        os.write(writer, content)
        os.close(writer)
        with os.fdopen(reader):
            return read_file(Path(f"/dev/fd/{reader}"), SizeLimit(6, ""))

    assert read_piped(b"secret") == b"secret"
    with pytest.raises(Refusal, match="it gives at least"):
        read_piped(b"secrets")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (NESTED_ALIASES, TOO_MANY_VALUES),
        (NESTED_MERGES, TOO_MANY_VALUES),
        (f"- &a [{'x, ' * 200}]\n- &b [{'*a, ' * 100}]\n- [{'*b, ' * 30}]\n---\n" * 2, TOO_MANY_VALUES),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]", r"at least 16\.1 MiB, and the limit is 16 MiB"),
        ("a: &a {b: *a}", "inside its own anchor"),
        ("[" * 102 + "]" * 102, "more than 100 levels"),
        (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "more than 100 levels"),
    ],
    ids=["aliases", "merges", "two documents", "long text", "recursion", "nesting", "nesting by aliases"],
)
def test_yaml_past_a_limit_is_refused(content, cause):
    with pytest.raises(Refusal, match=rf"^cilium/a\.yaml: .*{cause}"):
        load_documents(content, "cilium/a.yaml")


def test_ordinary_anchors_and_merge_keys_load():
    content = "a: &a {x: 1, y: [2]}\nb: {<<: *a, x: 3}\nc: [*a, *a]\nd: " + "[" * 100 + "]" * 100
    [data] = load_documents(content, "a.yaml")
    assert (data["b"], data["c"]) == ({"x": 3, "y": [2]}, [data["a"]] * 2)


def test_yaml_without_aliases_is_not_counted(monkeypatch):
    monkeypatch.delattr(limits.AliasCounter, "check")
    assert yaml_text.load("rule: a && b\nurl: /?a&b\nhost: '*.example *a'")["rule"] == "a && b"


def test_only_what_aliases_add_is_counted(monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES", 3)
    assert yaml_text.load("a: &a [1, 2]\nb: *a\nc: [1, 2, 3, 4]")["b"] == [1, 2]


@pytest.mark.parametrize("parse", [Bundle.parse, talosconfig_identity, kubeconfig_identity])
def test_a_reader_of_credentials_names_the_limit(parse):
    with pytest.raises(Refusal, match=f"^the file: {TOO_MANY_VALUES}"):
        parse(NESTED_ALIASES, "the file")


def test_sops_never_gets_nested_aliases(tmp_path):
    path = tmp_path / "p.sops.yaml"
    path.write_text(f"{NESTED_ALIASES}token: ENC[AES256_GCM,data:a,type:str]\nsops: {{}}\n")
    without_sops = SimpleNamespace(read=read_file, environment={"PATH": str(tmp_path)})
    with pytest.raises(Refusal, match=TOO_MANY_VALUES):
        UserFiles(without_sops, Redactor()).read(path)


def test_variables_of_talhelper_that_multiply_are_refused():
    content = f"A0={'x' * 1000}\n" + "".join(f"A{n}={f'${{A{n - 1}}}' * 10}\n" for n in range(1, 6))
    with pytest.raises(Refusal, match=r"talenv\.yaml: it has variables that expand to at least"):
        parse_dotenv(content, "talenv.yaml")


def test_a_chart_is_limited_packed_and_unpacked(tmp_path):
    archive = sparse(tmp_path / "c.tgz", 101 * MIB)
    chart = Chart("c", Version.parse("1.0.0"), "", "talos_cilium", archive, "0" * 64)
    with pytest.raises(Refusal, match="it is 101 MiB, and the limit is 100 MiB"):
        ChartStore(None, {"HOME": str(tmp_path)}).archive(chart)

    member = tarfile.TarInfo("c/values.yaml")
    member.size = 101 * MIB
    archive.write_bytes(member.tobuf())
    with pytest.raises(Refusal, match="it unpacks to at least 101 MiB"):
        unknown_values(archive, {}, "talos_cilium_values")


def test_the_host_limit_is_for_each_cluster():
    def hosts(cluster, count):
        groups = ["talos_controlplane", *["talos_worker"] * (count - 1)]
        return [InventoryHost(cluster, (group,), {"talos_cluster_name": cluster}) for group in groups]

    with pytest.raises(Refusal, match=r"^cluster b: the inventory gives it 5,001 hosts, and the limit is 5,000"):
        load_clusters(hosts("a", 5000) + hosts("b", 5001), PRESETS.schema)


def test_the_manual_states_these_limits():
    page = PAGE.read_text()
    assert re.findall(r"^\|.*?\| (\d.*?) \|", page, re.MULTILINE) == [
        f"{limits.MOST_HOSTS:,}",
        in_mib(limits.TEXT.largest),
        in_mib(limits.VAULTED_TEXT.largest),
        str(limits.DEEPEST_NESTING),
        f"{limits.MOST_VALUES:,}",
        in_mib(limits.TEXT.largest),
        in_mib(limits.CHART.largest),
        in_mib(limits.PROGRAM.largest),
        "16 GiB, or the controller's memory if that is more",
    ]
    assert limits.SNAPSHOT.largest >= 16 * 1024 * MIB
    assert f"{text.WRITER_TIMEOUT} seconds" in page
