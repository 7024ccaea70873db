"""The user's patches for a node, in the order in which they layer."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from os.path import lexists
from pathlib import Path

from ..._base.controller import Controller
from ..._base.errors import Problem, Refusal, collecting, did_you_mean, name_some, nearest, refuse_if_any
from ..._base.text import paths_below
from ..._base.versions import Minor
from ..._clients.files import ignored_files
from ..._inventory.cluster import Cluster, Node
from ..._inventory.hosts import ROLE_GROUPS
from ..._talos.forms import CONTROLPLANE_KINDS
from ..._talos.machine_config import Role
from ..user_files import UserFile, UserFiles
from . import variants
from .patch import Origin, Patch, parse_patches, patches_from_value

PATCH_SUFFIXES = (".yaml", ".yml", ".json", ".j2")
MISNAMED = re.compile(r"\.(?:(?:ya?ml|json)\.txt|jinja2?|te?mpl|tpl|patch)$", re.IGNORECASE)
EDITOR_PREFIXES = (".", "#", "~")
KEPT_DEFAULTS = "kept_defaults"
# Each suggestion compares a name with the whole inventory, so only the first folders without a host get one.
MOST_SUGGESTIONS = 10

HEADER = "#jinja2:"
STRIPPING_HEADER = f"{HEADER} lstrip_blocks: True"
STRIP_THEM = f"Make `{STRIPPING_HEADER}` the first line, or do not indent {{% %}} tags."
# Jinja2 keeps the spaces before a `{% %}` tag, and in YAML they change what the next line means.
# With `-` or `+` the author has said what becomes of the spaces.
INDENTED_TAG = re.compile(r"^[ \t]+\{%(?![-+])", re.MULTILINE)


class PatchFiles:
    def __init__(self, cluster: Cluster, controller: Controller, files: UserFiles) -> None:
        self._folder = cluster.folder
        self._settings = cluster.settings
        self._controller = controller
        self._files = files
        self._listings: dict[Path, list[Path]] = {}
        self._names: dict[Path, set[str]] = {}
        self._absent: dict[Path, list[Path]] = {}
        self._contents: dict[Path, UserFile] = {}
        self._drafts: set[Path] = set()
        self._parsed: dict[tuple[Origin, str], list[Patch]] = {}
        self._refusals: dict[Path, list[Problem]] = {}
        self._host_patches = self._folder.host_patches
        self._group_layers = cache(self._layers_of_groups)
        self._source = cache(self._relative_path)

    def for_node(self, node: Node) -> list[Patch]:
        patches: list[Patch] = []
        problems: list[Problem] = []
        for path, layer in self.files_of(node).items():
            with collecting(problems):
                patches += self.load(node, layer, path)
        for index, value in enumerate(node.settings.patches):
            with collecting(problems):
                patches += patches_from_value(Origin("inventory", f"talos_patches[{index}]"), value)
        refuse_if_any(problems)
        return patches

    def files_of(self, node: Node) -> dict[Path, str]:
        """Return the node's patch files in order, each with its layer."""
        return {path: layer for folder, layer in self._layers(node).items() for path in self._files_in(folder)}

    def _layers(self, node: Node) -> dict[Path, str]:
        return {**self._group_layers(node.groups), self._host_patches / node.name: "host"}

    def _layers_of_groups(self, groups: tuple[str, ...]) -> dict[Path, str]:
        return {self._folder.group_patches / group: f"group {group}" for group in groups}

    def absent_files(self, node: Node) -> Iterator[Problem]:
        """Report the patches that Git ignores and this checkout lacks. The node would lose their settings."""
        for folder in self._layers(node):
            if folder not in self._absent:
                ignored = (path for rules in folder.rglob(".gitignore") for path in ignored_files(rules.parent))
                absent = {path for path in ignored if not lexists(path)} - self._drafts
                # The contract may select another form of the patch.
                selected = variants.in_force([*self._files_in(folder), *absent], self._settings.config_contract)
                self._absent[folder] = [path for path in selected if path in absent]
            for path in self._absent[folder]:
                cause = "this checkout lacks it, since it holds secrets and Git ignores it"
                rules = self._source(path.with_name(".gitignore"))
                remedy = f"Copy it here. If you meant to delete it, delete its lines from {rules} too."
                yield Problem(self._source(path), cause, remedy)

    def all_files(self) -> list[Path]:
        """Return all patch files, including those of groups and hosts that the inventory does not have yet."""
        roots = (self._folder.group_patches, self._folder.host_patches)
        return [path for root in roots for folder in sorted(root.glob("*/")) for path in self._files_in(folder)]

    def kept_path(self, role: Role, contract: Minor) -> Path:
        return self._folder.root / KEPT_DEFAULTS / str(contract) / f"{role}.yaml"

    def kept_defaults(self, role: Role, contract: Minor) -> list[Patch]:
        """Return the patches that keep the earlier contract's defaults, if the cluster has moved to this one."""
        path = self.kept_path(role, contract)
        return self._parse(self._origin("kept", path), path) if path in self._drafts or lexists(path) else []

    def pretend(self, drafts: Mapping[Path, UserFile]) -> None:
        """From now on, behave as if these files had been written."""
        self._drafts.update(drafts)
        self._contents.update(drafts)
        self._listings.clear()
        self._names.clear()
        self._absent.clear()
        self._refusals.clear()

    def unused(self) -> Iterator[tuple[Problem, bool]]:
        """Yield the patches that no host gets, each with whether that is surely a mistake."""
        groups = self._controller.group_names() | set(ROLE_GROUPS)
        expected = (self._folder.group_patches.name, self._folder.host_patches.name)
        for path in sorted(self._folder.root.glob("*/")):
            if path.name not in expected and (match := nearest(path.name, expected, likeness=0.8)):
                yield Problem(path.name, "patches are not read from this folder", f"Did you mean {match}?"), False
        for root, kind, names in (
            (self._folder.group_patches, "group", groups),
            (self._folder.host_patches, "host", self._controller.host_names()),
        ):
            shown = (path for path in root.rglob("*") if not path.name.startswith("."))
            for path in sorted(path for path in shown if MISNAMED.search(path.name)):
                remedy = f"Its name must end in one of {', '.join(PATCH_SUFFIXES)}."
                yield Problem(self._source(path), "this file is not applied", remedy), False
            orphans = []
            for path in sorted(root.glob("*")):
                if _is_patch(path):
                    remedy = f"Move it to {root.name}/<{kind}>/."
                    yield Problem(self._source(path), f"it is outside any {kind}'s folder", remedy), True
                elif path.name not in names and self._files_in(path):
                    orphans.append(path)
            yield from self._orphan_problems(orphans, kind, names)
        if replaced := [self._source(path) for path in self._replaced_files()]:
            cause = "a newer form of each stands beside it, and under this contract only that is applied"
            yield Problem(name_some(replaced), cause, "Delete the old forms once the cluster has moved."), False

    def _orphan_problems(self, folders: list[Path], kind: str, names: set[str]) -> Iterator[tuple[Problem, bool]]:
        by_lower_case = {name.lower(): name for name in names}
        cause = f"the inventory has no such {kind}, so these patches are not applied"
        for number, folder in enumerate(folders):
            suggestion = ""
            if meant := by_lower_case.get(folder.name.strip().lower()):
                suggestion = f"Did you mean {meant}?"
            elif number < MOST_SUGGESTIONS:
                # `wokers` is near `talos_worker` only once the prefix is set aside.
                suggestion = did_you_mean(folder.name, names) or did_you_mean(f"talos_{folder.name}", ROLE_GROUPS)
            yield Problem(self._source(folder), cause, suggestion), bool(meant)

    def _replaced_files(self) -> Iterator[Path]:
        for path in self.all_files():
            if (original := variants.original_of(path)) != path and original.exists():
                yield original

    def _files_in(self, folder: Path) -> list[Path]:
        if folder not in self._listings:
            found = [path for path in paths_below(folder) if _is_patch(path)] if self._exists(folder) else []
            found += (path for path in self._drafts if path.is_relative_to(folder))
            shown = (path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
            self._listings[folder] = variants.in_force(shown, self._settings.config_contract)
        return self._listings[folder]

    def _exists(self, folder: Path) -> bool:
        """macOS opens `web` under the name `Web`, which would give one group the patches of another."""
        if folder.parent not in self._names:
            self._names[folder.parent] = {path.name for path in folder.parent.glob("*")}
        names = self._names[folder.parent]
        return folder.is_dir() and (folder.name in names or folder.name.lower() not in map(str.lower, names))

    def load(self, node: Node, layer: str, path: Path) -> list[Patch]:
        origin = self._origin(layer, path)
        patches = self._from_template(node, origin, path) if origin.is_template else self._parse(origin, path)
        if node.is_controlplane or not variants.contract_of(path):
            return patches
        # The file that it replaces could give a worker the control plane's settings, to no effect.
        return [patch for patch in patches if patch.target.partition("/")[0] not in CONTROLPLANE_KINDS]

    def read(self, path: Path) -> UserFile:
        source = self._source(path)
        if path not in self._contents:
            if not path.exists():
                raise Refusal(Problem(source, "it is a link to a file that does not exist"))
            with self._refusing_once(path):
                self._contents[path] = self._files.read(path, source)
            if ".sops" in path.suffixes and not self._contents[path].ciphertext:
                self._controller.warn(str(Problem(source, "in spite of its name, SOPS has not encrypted it")))
        return self._contents[path]

    def _origin(self, layer: str, path: Path) -> Origin:
        return Origin(layer, self._source(path), self.read(path).is_encrypted)

    def _parse(self, origin: Origin, path: Path) -> list[Patch]:
        text = self.read(path).text
        if (origin, text) not in self._parsed:
            with self._refusing_once(path):
                self._parsed[origin, text] = parse_patches(origin, text)
        return self._parsed[origin, text]

    @contextmanager
    def _refusing_once(self, path: Path) -> Iterator[None]:
        """Reaching a limit can take seconds, so the other nodes get the first one's refusal."""
        refuse_if_any(self._refusals.get(path, ()))
        try:
            yield
        except Refusal as refusal:
            self._refusals[path] = refusal.problems
            raise

    def _from_template(self, node: Node, origin: Origin, path: Path) -> list[Patch]:
        def render(text: str) -> str:
            return self._controller.template(node.name, text, origin.source)

        template = self.read(path).text
        rendered = render(template)
        if (origin, rendered) not in self._parsed:
            patches = self._parsed[origin, rendered] = parse_rendered(origin, template, rendered)
            if warning := shifted_lines(origin, template, patches, render):
                self._controller.warn(str(warning))
        return self._parsed[origin, rendered]

    def _relative_path(self, path: Path) -> str:
        return str(path.relative_to(self._folder.root))


def _is_patch(path: Path) -> bool:
    has_suffix = path.suffix.strip().lower() in PATCH_SUFFIXES
    return has_suffix and not path.name.startswith(EDITOR_PREFIXES) and not path.is_dir()


def parse_rendered(origin: Origin, template: str, rendered: str) -> list[Patch]:
    try:
        return parse_patches(origin, rendered)
    except Refusal as refusal:
        [problem] = refusal.problems
        remedy = STRIP_THEM if _indented_tag_line(template) else problem.remedy
        raise Refusal(replace(problem, cause=f"once rendered, {problem.cause}", remedy=remedy)) from None


def shifted_lines(origin: Origin, template: str, patches: list[Patch], render: Callable[[str], str]) -> Problem | None:
    """Return a warning if the patches would say something else without the spaces before the tags."""
    line = _indented_tag_line(template)
    if line is None or template.startswith(HEADER):
        return None
    # A template that fails without the spaces relies on them.
    with suppress(Refusal):
        stripped = parse_patches(origin, render(f"{STRIPPING_HEADER}\n{template}"))
        if [each.data for each in stripped] != [each.data for each in patches]:
            cause = f"the spaces before the {{% %}} tag at line {line}, or a later one, shift the line that follows"
            return Problem(origin.source, cause, STRIP_THEM)
    return None


def _indented_tag_line(template: str) -> int | None:
    tag = INDENTED_TAG.search(template)
    if tag is None or "lstrip_blocks" in template.partition("\n")[0]:
        return None
    return template.count("\n", 0, tag.start()) + 1
