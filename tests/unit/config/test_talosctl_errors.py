import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, parse_patches
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.talosctl_errors import rejection

PREAMBLE = "error decoding document /v1alpha1/ (line 2): error decoding  to *v1alpha1.Config: yaml: "


def explain(error_text, text="debug: true\n---\nmachine: {}", source="p.yaml", client="1.12.6"):
    patch = parse_patches(Origin("host", source), text)[-1]
    return str(rejection(patch, error_text, Version.parse(client), was_sent_verbatim=patch.is_verbatim))


@pytest.mark.parametrize(
    ("error_text", "words"),
    [
        ("unmarshal errors:\n  line 2: cannot unmarshal !hunter `` into bool", "line 3: cannot unmarshal a !tag into"),
        ("construct errors: line 2: cannot construct !!hunter `` into bool", "line 3: cannot construct a !tag into"),
        (
            "construct errors: line 2: cannot construct !!str `a`bcde` into bool",
            "line 3: cannot construct !!str into",
        ),
        ('unmarshal errors:\n  line 3: key "a" already defined at line 2', 'line 4: key "a" already defined at line 3'),
    ],
)
def test_an_error_of_talosctl_has_the_files_lines_and_no_value(error_text, words):
    assert explain(PREAMBLE + error_text).startswith(f"p.yaml: {words}")


def test_a_line_that_is_not_the_files_own_is_not_passed_off_as_one():
    error_text = f"{PREAMBLE}unmarshal errors:\n  line 7: cannot unmarshal !!map into bool"
    rewritten = explain(error_text, "machine: &a {}\n---\ndebug: *a")
    assert rewritten == "p.yaml: cannot unmarshal !!map into bool, in the document at line 2."
    assert explain(error_text, source="p.j2").startswith("p.j2: once rendered, line 8:")


def test_a_newer_talosctl_is_asked_for_only_where_it_would_help():
    error_text, volume = "unknown keys found during decoding:\nmount:\n  secur: true", "kind: VolumeConfig\nname: STATE"
    assert "talos_version is v1.13 or later" in explain(error_text, volume)
    assert "does not know the key mount.secur" in explain(error_text, volume, client="1.13.9")
    flags = "machine: {kubelet: {extraArgs: {a: [b, c]}}}"
    assert "talos_version is v1.13 or later" in explain("line 1: cannot unmarshal !!seq into string", flags)
