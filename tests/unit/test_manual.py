"""The manual's links and names lead somewhere, and each page can be found."""

import json
import re

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.run_hooks import GIVEN_TO_HOOKS
from support.manual import CODE_BLOCK, GUIDES, MANUAL, README
from support.paths import ROOT

PAGES = [README, ROOT / "CONTRIBUTING.md", *MANUAL]


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def links(page):
    """Yield the file and the anchor of each link into the repository."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {target for target, _ in links(README)} == set()


def test_every_page_that_a_message_or_a_comment_names_exists():
    sources = [
        path
        for folder in ("plugins", "roles", "playbooks", "skeleton", "examples", "conformance", "lab")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yml")
    ]
    named = {name for path in sources for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).is_file()] == []


def test_every_variable_and_module_in_the_manual_exists():
    known = set(json.loads((ROOT / "docs" / "inventory.schema.json").read_text())["properties"]) | GIVEN_TO_HOOKS
    known |= {path.stem for path in (ROOT / "plugins" / "modules").iterdir()}
    # The two groups, and a value of talos_rotate.
    known |= {"talos_controlplane", "talos_worker", "talos_ca"}
    named = {name for page in PAGES for name in re.findall(r"\btalos_[a-z0-9_]*[a-z0-9]\b", page.read_text())}
    assert named - known == set()


def test_every_guide_shows_a_command_before_its_first_section():
    openings = {page.name: page.read_text().partition("\n## ")[0] for page in GUIDES}
    assert openings
    assert [name for name, opening in openings.items() if "```console\n$ " not in opening] == []


def test_the_manual_lists_every_playbook_and_runs_no_other():
    playbooks = {path.stem for path in (ROOT / "playbooks").glob("[!_]*.yml")}
    table = (ROOT / "docs" / "reference" / "playbooks.md").read_text().partition("\n## ")[0]
    run = {name for page in PAGES for name in re.findall(r"ansible-playbook bronze\.talos\.(\w+)", page.read_text())}
    assert playbooks - set(re.findall(r"`(\w+)`", table)) == set()
    assert run - playbooks == set()


def test_every_tarball_is_named_with_the_collections_version():
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    files = [*PAGES, ROOT / "examples" / "awx" / "execution-environment.yml"]
    assert {each for path in files for each in re.findall(r"bronze-talos-([\d.]+)\.tar", path.read_text())} == {version}
