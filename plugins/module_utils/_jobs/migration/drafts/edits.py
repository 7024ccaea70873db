"""The patches that turn what would be generated into what nodes run, each as high up as it holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...._config.image_choice import ADOPTED_IMAGE
from ...._config.patches.edits import Edit, as_patches
from ...._talos.machine_config import MAIN
from .draft import GROUPS, Host, as_name, group_folder
from .texts import comment, holds_credentials, patch_text

INSTALLER_IMAGES = ((MAIN, "machine", "install", "image"), ("UnattendedInstallConfig", "installer", "image"))
INSTALLER_REMARK = (
    "The image that the node's config named when it was adopted. Upgrades take theirs from talos_version and",
    "talos_schematic. You can delete this file at any time, and a reinstall asks you to.",
)


def patch_files(edits: Mapping[Host, Sequence[Edit]]) -> dict[str, str]:
    """By path in the cluster folder. No two layers set the same value, so their order does not matter."""
    files: dict[str, list[Edit]] = defaultdict(list)
    for host, own in edits.items():
        for edit in own:
            listed = files[f"{_folder(edit, host, edits)}/{_file_name(edit)}"]
            if edit not in listed:
                listed.append(edit)
    return {path: _text(listed) for path, listed in sorted(files.items())}


def _folder(edit: Edit, host: Host, edits: Mapping[Host, Sequence[Edit]]) -> str:
    if edit.path in INSTALLER_IMAGES:
        return host.patch_folder
    for role in (None, *GROUPS):
        members = [each for each in edits if role in (None, each.role)]
        # One host alone cannot show what others would share with it: its address, for one, they must not.
        is_evidence = len(members) > 1 or (role is not None and edit.path[:2] == (MAIN, "cluster"))
        if host in members and is_evidence and all(edit in edits[each] for each in members):
            return group_folder(role)
    return host.patch_folder


def _file_name(edit: Edit) -> str:
    if edit.path in INSTALLER_IMAGES:
        return ADOPTED_IMAGE
    topic = as_name(edit.header.get("kind") or edit.path[1])
    # Apart, so that the rest can be committed as it is.
    return f"{topic}.secret.yaml" if holds_credentials(_text([edit])) else f"{topic}.yaml"


def _text(edits: Sequence[Edit]) -> str:
    remark = INSTALLER_REMARK if edits[0].path in INSTALLER_IMAGES else ()
    return comment(remark) + patch_text(as_patches(edits))
