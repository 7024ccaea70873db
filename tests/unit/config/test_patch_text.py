import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.text import decode
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, parse_patches

ORIGIN = Origin("host", "p.yaml")
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
ALIAS_TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    "text", ["", "# note\n", "---\n", "---\n# note\n---\n", "{}", "[]", "null", "version: v1alpha1"]
)
def test_an_empty_patch_is_skipped(text):
    assert parse_patches(ORIGIN, text) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_what_windows_saves_reads_as_the_clean_text(encoding):
    assert decode("a: é\r\nb: c\r\n".encode(encoding), "p.yaml") == "a: é\nb: c\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a: b\nc: \xe9", "line 2 is not UTF-8"),
        ("a: b".encode("utf-16")[:-1], "line 1 is not UTF-16"),
        (b"a: b\0", "control characters are not allowed"),
        (b"#" * (16 * 2**20 + 1), "it is 16.1 MiB, and the limit is 16 MiB"),
        (b"a: " + b"[" * 101 + b"]" * 101, "more than 100 levels"),
        (b"a: " + b"[" * 100_000, "nest"),
        (ALIAS_TOWER.encode(), "more than 100 levels"),
        (ALIAS_BOMB.encode(), "aliases expand to at least"),
        (b"a: b\n---\nc:\n\td: hunter22", "line 4: found character that cannot start any token"),
        (b"a: {{ name }}", "must end in .j2"),
        (b"a: *missing", "no anchor"),
        (b"a: !!int hunter22", "does not fit its !! tag"),
        (b"a: b\nc: !hunter", "line 2: could not determine"),
        (b"password: !hunter22", "a value without quotes"),
        (b"password: !!hunter22", "a value without quotes"),
        (b"password: !hunter22'", "a value without quotes"),
        (b"a: !!timestamp hunter22", "does not fit its !! tag"),
        (b"just words", "neither a mapping nor a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_patch_is_refused_with_file_and_cause(content, words):
    with pytest.raises(Refusal) as caught:
        parse_patches(ORIGIN, decode(content, ORIGIN.source))
    assert str(caught.value).startswith("p.yaml: ")
    assert words in str(caught.value)
    assert "hunter22" not in str(caught.value)


def test_a_yaml_directive_is_accepted():
    assert [patch.data for patch in parse_patches(ORIGIN, "%YAML 1.1\n---\na: b")] == [{"a": "b"}]


def test_a_document_reaches_talosctl_as_it_was_written():
    first, second = "a:   on # as is\n", "---\nkind: X\nmode: 0644\n"
    assert [patch.text for patch in parse_patches(ORIGIN, first + second)] == [first, second]
