"""Drafting, in memory, the patch files that a cluster needs under a later contract. Existing files are kept."""

import json
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from ..._base import yaml_text
from ..._base.errors import Problem, Refusal, collecting, refuse_if_any
from ..._base.yaml_text import dig
from ..._clients.files import PUBLIC, ignored_files
from ..._cluster.record.contract import ContractMove
from ..._cluster.repository.git import Git
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._config.contract.api_server import PROVIDERS
from ..._config.contract.meaning import kept_defaults
from ..._config.contract.patch_forms import NewForm, new_form, new_form_of_template
from ..._config.contract.rewriting import Unclear
from ..._config.contract.translation import Crossing
from ..._config.patches import variants
from ..._config.patches.bundle_references import with_references
from ..._config.patches.patch import Origin, parse_patches, patches_from_value
from ..._config.redaction import redact_whole
from ..._config.user_files import UserFile, values_in
from ..._inventory.cluster import Node
from ..._talos.machine_config import MachineConfig, Role

KEPT_REMARK = """\
# With these patches, what talosctl generates for contract {target} means the same as it did for {source}.
# To take up one of the newer defaults, delete its patch here once the cluster has moved.
"""


@dataclass(frozen=True)
class Draft:
    file: UserFile
    # As it goes to disk: encrypted, if the file that it replaces is.
    content: bytes = field(repr=False)
    mode: int = PUBLIC
    # Whether it is plain text that Git must ignore, as it does the file that this one replaces.
    is_ignored: bool = False


def pretend_drafts(session: Session, move: ContractMove, state: ClusterState) -> dict[Path, Draft]:
    """Make the session render with the drafts. A move back needs none, since the old files are still there."""
    running = {node: machine.config for node, machine in state.machines.items() if machine.config}
    drafts = {} if move.goes_back else draft_files(session, move, running)
    session.patch_files.pretend({path: draft.file for path, draft in drafts.items()})
    return drafts


def draft_files(session: Session, move: ContractMove, running: Mapping[Node, MachineConfig]) -> dict[Path, Draft]:
    """Return the drafts, or raise a Refusal that names every patch that cannot be converted."""
    old = {role: session.renderer.defaults(role, move.source) for role in get_args(Role)}
    keys = {path: key for path in PROVIDERS if (key := dig(old["controlplane"].main, *path.split(".")))}
    crossing = Crossing(move.source, move.target, with_references(keys, session.bundle))
    drafts = dict(_kept_defaults(session, move, old))
    problems: list[Problem] = []
    for node, config in running.items():
        problems += _inventory_problems(node, replace(crossing, readers=[config]))
    layers = {node: session.patch_files.files_of(node) for node in running}
    for path in session.patch_files.all_files():
        readers = {node: layers[node][path] for node in running if path in layers[node]}
        source = max(move.source, variants.contract_of(path) or move.source)
        own = replace(crossing, source=source, readers=[running[node] for node in readers])
        found: list[Problem] = []
        with collecting(found):
            if source < move.target and (text := _new_text(session, path, own, readers)) is not None:
                new_path = variants.variant_of(path, move.target)
                drafts[new_path] = _like(session, path, new_path, text)
        if readers:
            problems += found
        else:
            for problem in found:
                session.warn(problem)
    refuse_if_any(problems)
    return drafts


def _kept_defaults(
    session: Session, move: ContractMove, old: Mapping[Role, MachineConfig]
) -> Iterator[tuple[Path, Draft]]:
    for role, config in old.items():
        path = session.patch_files.kept_path(role, move.target)
        if path.exists():
            continue
        if patches := kept_defaults(config, session.renderer.defaults(role, move.target), move.target, session.bundle):
            text = KEPT_REMARK.format(source=move.source, target=move.target) + yaml_text.dump_all(patches)
            yield path, Draft(UserFile(text), text.encode())


def _new_text(session: Session, path: Path, crossing: Crossing, readers: Mapping[Node, str]) -> str | None:
    file = session.patch_files.read(path)
    origin = Origin("host", str(path.relative_to(session.cluster.folder.root)))
    by_hand = f"Write {variants.variant_of(path, crossing.target).name} beside it yourself, in the new form."
    try:
        if not origin.is_template:
            return _checked(origin.source, new_form(parse_patches(origin, file.text), crossing), crossing)
        # sops encrypts a template as one value, and we can have it encrypt only YAML.
        if not file.ciphertext and (form := new_form_of_template(origin, file.text, crossing)):
            return _checked(origin.source, form, crossing)
        forms = [new_form(session.patch_files.load(node, layer, path), crossing) for node, layer in readers.items()]
    except Unclear as unclear:
        cause = f"its form for contract {crossing.target} cannot be worked out at {unclear}"
        raise Refusal(Problem(origin.source, cause, by_hand)) from None
    if any(_checked(origin.source, each, crossing) is not None for each in forms):
        cause = f"it sets what contract {crossing.target} keeps elsewhere, and such a template cannot be rewritten"
        raise Refusal(Problem(origin.source, cause, by_hand))
    return None


def _checked(source: str, form: NewForm, crossing: Crossing) -> str | None:
    refuse_if_any(_without_equivalent(source, form.lost, crossing))
    return form.text


def _without_equivalent(source: str, paths: Sequence[str], crossing: Crossing) -> Iterator[Problem]:
    remedy = f"Take it out under contract {crossing.source} and roll that out first, or stay on that contract."
    return (Problem(f"{source}: {path}", f"contract {crossing.target} has no equivalent", remedy) for path in paths)


def _inventory_problems(node: Node, crossing: Crossing) -> Iterator[Problem]:
    for index, value in enumerate(node.settings.patches):
        source = f"talos_patches[{index}]"
        cause = f"it has the form of contract {crossing.source}, and the inventory is never rewritten"
        try:
            form = new_form(patches_from_value(Origin("inventory", source), value), crossing)
        except Unclear as unclear:
            yield Problem(source, cause, f"Put {unclear} in the form of {crossing.target}.", (node.name,))
            continue
        yield from (problem.on(node.name) for problem in _without_equivalent(source, form.lost, crossing))
        if form.text is not None and not form.lost:
            entries = json.dumps(redact_whole(yaml_text.load_all(form.text)))
            yield Problem(source, cause, f"Replace it with the entries of {entries}.", (node.name,))


def _like(session: Session, old_path: Path, path: Path, text: str) -> Draft:
    """Return a draft with the same encryption, mode and Git status as the file that it replaces."""
    old, mode = session.patch_files.read(old_path), stat.S_IMODE(old_path.stat().st_mode)
    ciphertext = session.files.seal(text, path) if old.ciphertext else None
    if ciphertext and old.secrets.intersection(values_in(yaml_text.load_all(ciphertext))):
        cause = f"its creation rule in .sops.yaml would leave readable what is encrypted in {old_path.name}"
        raise Refusal(Problem(str(path), cause, "Give this path a rule without encrypted_regex, before the others."))
    content = (ciphertext or text).encode()
    if old.is_vaulted:
        content = session.controller.encrypt(content, old_path)
    is_ignored = old_path in ignored_files(old_path.parent) or Git(session.controller.environment).is_ignored(old_path)
    file = UserFile(text, ciphertext, is_vaulted=old.is_vaulted)
    return Draft(file, content, mode, is_ignored and not old.is_encrypted)
