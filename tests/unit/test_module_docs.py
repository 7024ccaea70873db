"""The documentation in the modules is what `ansible-doc` can show."""

import re

import yaml

from support.paths import ROOT


def paragraphs(node):
    if isinstance(node, dict):
        for key, value in node.items():
            if key in ("description", "notes") and isinstance(value, list):
                yield from value
            else:
                yield from paragraphs(value)


def test_no_paragraph_is_read_as_a_mapping_because_of_a_colon():
    found = [
        paragraph
        for path in (ROOT / "plugins" / "modules").glob("*.py")
        for text in re.findall(r'^(?:DOCUMENTATION|RETURN) = r"""(.*?)"""', path.read_text(), re.DOTALL | re.MULTILINE)
        for paragraph in paragraphs(yaml.load(text, yaml.CSafeLoader))
    ]
    assert found
    assert [paragraph for paragraph in found if not isinstance(paragraph, str)] == []
