"""Whether the controller has the libraries in requirements.txt, before any of them is imported."""

import sys
from importlib import metadata
from pathlib import Path

from ansible.module_utils.basic import missing_required_lib
from packaging.requirements import Requirement

REQUIREMENTS = Path(__file__).resolve().parents[2] / "requirements.txt"


def outdated_library() -> str | None:
    """Return a library that is too old. A missing one is found when it is imported."""
    for requirement in map(Requirement, REQUIREMENTS.read_text().split()):
        for installed in metadata.distributions(name=requirement.name):
            if not requirement.specifier.contains(installed.version, prereleases=True):
                return f"{requirement}, found {installed.version}"
            break
    return None


def library_message(library: str) -> str:
    return f"{missing_required_lib(library)} Run: {sys.executable} -m pip install -r {REQUIREMENTS}"
