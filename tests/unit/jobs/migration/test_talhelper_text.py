from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor
from ansible_collections.bronze.talos.plugins.module_utils._config.user_files import UserFiles
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.drafts.sources import Sources
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.talhelper.fields import image_variables
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.talhelper.patches import Texts
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.talhelper.project import (
    ImageFactory,
    MachineSpec,
    Project,
)
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.talhelper.substitution import Substitution
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK

OTHER_ID = "a" * 64


def project(folder, files, **environment):
    for name, text in files.items():
        (folder / name).write_text(text)
    controller = SimpleNamespace(read=lambda path: path.read_bytes(), environment=environment)
    return Project(folder / "talconfig.yaml", Sources(UserFiles(controller, Redactor())), environment)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A-${A}", "a-a"),
        ("$$A $$patch $patch $ 1$", "$A $patch $patch $ 1$"),
        ("${B-x} ${B:=$A} ${EMPTY:-${A}} <${EMPTY-x}>", "x a a <>"),
        ("${A:+x}<${B+x}>", "x<>"),
        ("${DOLLARS}", "$$A"),
    ],
)
def test_variables_are_filled_in_once(text, expected):
    substitution = Substitution({"A": "a", "EMPTY": "", "DOLLARS": "$$A"}, {})
    assert (substitution.in_text(text, "f"), substitution.unset) == (expected, {})


@pytest.mark.parametrize(("value", "plain"), [("1500", 1500), ("true", True), ("[a, b]", ["a", "b"]), ("b #c", "b")])
def test_a_value_has_its_own_type_only_outside_quotes(value, plain):
    text = Substitution({"A": value}, {}).in_yaml('plain: ${A}\nquoted: "${A}" # ${B}\n', "f")
    assert yaml_text.load(text) == {"plain": plain, "quoted": value}


def test_a_patch_with_nothing_to_fill_in_keeps_its_comments_and_spelling():
    text = "# Costs $FIVE.\nmachine: {nodeLabels: {a: 1.30}}\n"
    assert Substitution({}, {}).in_yaml(text, "f") == text


def test_talenv_is_text_in_either_syntax_and_wins_over_the_environment(tmp_path):
    files = {"talenv.yaml": "---\nA: 1.30\nexport B=x-${A}\nC: '${A}'\n"}
    substitution = project(tmp_path, files, A="other", D="from-the-environment").substitution
    assert substitution.in_text("$A $B $C $D", "f") == "1.30 x-1.30 ${A} from-the-environment"
    assert substitution.confidential == {"from-the-environment"}


def test_a_talenv_that_talhelper_would_ignore_is_refused_by_its_line(tmp_path):
    with pytest.raises(Refusal, match=r"talenv\.yaml: line 2 is no variable"):
        project(tmp_path, {"talenv.yaml": "A: a\nmy-name: b"})


@pytest.mark.parametrize(
    ("patch", "expected"), [("a: |\n  b", "b"), ("a: b", "b"), ("a: '{{ \"{{\" }} b {{`}}`}}'", "{{ b }}")]
)
def test_an_inline_patch_keeps_its_meaning_in_a_file(tmp_path, patch, expected):
    [piece] = Texts(project(tmp_path, {})).patches([patch, "", "# none"], "patches", "cluster")
    assert yaml_text.load(piece.text) == {"a": expected}


@pytest.mark.parametrize(
    ("url", "spec", "template", "expected"),
    [
        (f"factory.talos.dev/metal-installer-secureboot/{OTHER_ID}", {}, None, (OTHER_ID, True)),
        (f"factory.talos.dev/installer/{OTHER_ID}", {}, None, (f"factory.talos.dev/installer/{OTHER_ID}",)),
        (None, {"mode": "nocloud"}, None, (STOCK.as_written(), False, "nocloud")),
        (None, {}, "mirror.example/{{ .ID }}:{{.Version}}", (f"mirror.example/{STOCK.id}",)),
    ],
)
def test_the_installer_image_is_talhelper_s_and_has_no_tag(url, spec, template, expected):
    factory = ImageFactory.model_validate({"installerURLTmpl": template})
    variables, leftovers = image_variables(url, None, MachineSpec.model_validate(spec), factory, Version(1, 12, 6))
    assert (tuple(variables.values()), leftovers) == (expected, [])
