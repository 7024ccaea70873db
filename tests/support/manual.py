"""The manual's pages, and the commands, files and output that they show."""

import re
from dataclasses import dataclass, field

from support.paths import ROOT

README = ROOT / "README.md"
GETTING_STARTED = ROOT / "docs" / "getting-started.md"
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)

# What differs from run to run: durations, paths, host names, serial numbers, and any other word with a digit.
VARYING = re.compile(r"\d+ min(?: \d+ s)?|\d+ s\b|(?:/[^:]*/)?clusters/\S*|node-\S+|(?<=serial )\S+|\S*\d\S*")


@dataclass
class File:
    """A YAML block whose first line is a comment with its path."""

    path: str
    content: str


@dataclass
class Command:
    line: str
    shown: list[str] = field(default_factory=list)

    def assert_printed(self, output):
        """The page's lines must all be in the output."""
        printed = {_without_varying(line) for line in output.splitlines()}
        missing = [line for line in self.shown if _without_varying(line) not in printed]
        assert not missing, f"`{self.line}` did not print {missing}, but:\n{output}"


def _without_varying(line):
    """Replace each varying word by a star, and a list of hosts by one star."""
    words = " ".join(VARYING.sub("*", line).split())
    return re.sub(r"\*(?: \*)+", "*", words)


def steps_of(page):
    steps = []
    for language, block in CODE_BLOCK.findall(page.read_text()):
        if language == "yaml":
            steps.append(File(block.splitlines()[0].removeprefix("# "), block))
            continue
        for line in block.splitlines():
            if line.startswith("$ "):
                steps.append(Command(line.removeprefix("$ ").partition(" # ")[0].rstrip()))
            elif line != "...":
                steps[-1].shown.append(line)
    return steps


def first_hour():
    """Return the steps of "Getting started". Each also has the output that the README shows for its first use."""
    steps = steps_of(GETTING_STARTED)
    for command in steps_of(README):
        if not command.line.startswith("make "):
            same = [step for step in steps if isinstance(step, Command) and step.line == command.line]
            assert same, f'"Getting started" lacks the README\'s `{command.line}`, so no test would run it'
            same[0].shown += command.shown
    return steps
