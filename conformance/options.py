"""What the user asks for. make hands its variables over in the environment."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from conformance.errors import Failure

CHECKOUT = Path(__file__).resolve().parents[1]
STEPS = "site patch bad_patch reboot talos rollback kubernetes contract replace backup restore rotate destroy".split()
NEEDS = {"rollback": "talos", "restore": "backup"}
DEFAULT_IMAGE = "docker.io/library/python:3.13-alpine"


class Options(BaseModel):
    # None stands for the lab.
    inventory: Path | None
    project: Path | None
    confirm: str
    steps: list[str]
    keep: bool
    kubernetes: str
    talos: str
    contract: str
    rotate: list[str]
    allow: list[str]
    image: str
    collection: Path
    lab_options: str

    @property
    def on_lab(self) -> bool:
        return self.inventory is None


def parse(environment: Mapping[str, str]) -> Options:
    def text(name: str) -> str:
        return environment.get(name, "").strip()

    inventory, project = _existing("INVENTORY", text("INVENTORY")), _existing("PROJECT", text("PROJECT"))
    collection = _existing("COLLECTION", text("COLLECTION")) or CHECKOUT
    if not (collection / "playbooks" / "site.yml").is_file():
        raise Failure(f"COLLECTION: {collection} is not a copy of bronze.talos, since it has no playbooks/site.yml.")
    if inventory and not project:
        project = inventory.parent
    keep = _switch("KEEP", text("KEEP"))
    return Options(
        inventory=inventory,
        project=project,
        confirm=text("CONFIRM"),
        steps=choose_steps(_words(text("STEPS")), keep),
        keep=keep,
        kubernetes=_version("KUBERNETES", text("KUBERNETES"), r"\d+\.\d+\.\d+(-[\w.]+)?", "v1.35.2"),
        talos=_version("TALOS", text("TALOS"), r"\d+\.\d+\.\d+(-[\w.]+)?", "v1.13.9"),
        contract=_version("CONTRACT", text("CONTRACT"), r"\d+\.\d+", "v1.14"),
        rotate=_words(text("ROTATE")) or ["all"],
        allow=_words(text("ALLOW")),
        image=text("IMAGE") or DEFAULT_IMAGE,
        collection=collection,
        lab_options=text("LAB_OPTIONS"),
    )


def choose_steps(named: list[str], keep: bool) -> list[str]:
    """Return the steps in the scenario's order. `site` always runs, and `destroy` does unless the cluster is kept."""
    if unknown := [name for name in named if name not in STEPS]:
        raise Failure(f"STEPS: there is no step {', '.join(unknown)}. The steps are {', '.join(STEPS)}.")
    if keep and "destroy" in named:
        raise Failure("STEPS has destroy, and KEEP asks to keep the cluster. Leave one of them out.")
    chosen = {"site", "destroy", *(named or STEPS)}
    for step, needed in NEEDS.items():
        if step in chosen and needed not in chosen:
            raise Failure(f"STEPS: {step} needs the step {needed}.")
    if keep:
        chosen.remove("destroy")
    return [step for step in STEPS if step in chosen]


def numbers(version: str) -> tuple[int, ...]:
    """Return (1, 14, 0) for v1.14.0-rc.1."""
    return tuple(int(part) for part in version.removeprefix("v").partition("-")[0].split("."))


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _existing(name: str, text: str) -> Path | None:
    if not text:
        return None
    path = Path(text).expanduser().absolute()
    if not path.exists():
        raise Failure(f"{name}: {path} does not exist.")
    return path


def _switch(name: str, text: str) -> bool:
    if text.lower() not in ("", "0", "no", "false", "1", "yes", "true"):
        raise Failure(f"{name}: {text!r} is neither yes nor no.")
    return text.lower() in ("1", "yes", "true")


def _version(name: str, text: str, shape: str, example: str) -> str:
    if not text:
        return ""
    if not re.fullmatch(f"v?{shape}", text):
        raise Failure(f"{name}: {text!r} is not a version such as {example}.")
    return f"v{text.removeprefix('v')}"
