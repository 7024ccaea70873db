"""Make this checkout, its lab and the collections that it uses importable in the virtual environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
COLLECTIONS = SITE_PACKAGES / "ansible_collections"

# The community package carries both collections, so set-up needs no Galaxy server.
COMMUNITY_PACKAGE = os.environ.get("COMMUNITY_PACKAGE", "ansible==13.8.0")
BORROWED = ("kubernetes/core", "awx/awx")


def unpack_collections(names: Sequence[str], destination: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # The package asks for a newer Python because of its ansible-core, which is not installed.
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
        subprocess.run([sys.executable, "-m", "pip", *download, "--dest", scratch, COMMUNITY_PACKAGE], check=True)
        wanted = tuple(f"ansible_collections/{name}/" for name in names)
        for folder in wanted:
            shutil.rmtree(destination / folder, ignore_errors=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(destination, [name for name in wheel.namelist() if name.startswith(wanted)])


def link_checkout() -> None:
    # One link to the whole checkout would make a loop, since the checkout holds the virtual environment.
    collection = COLLECTIONS / "bronze" / "talos"
    shutil.rmtree(collection, ignore_errors=True)
    collection.mkdir(parents=True)
    for name in ("galaxy.yml", "meta", "playbooks", "plugins", "roles"):
        (collection / name).symlink_to(CHECKOUT / name)


def link_lab() -> None:
    package = SITE_PACKAGES / "lab"
    package.unlink(missing_ok=True)
    package.symlink_to(CHECKOUT / "lab")
    command = Path(sys.prefix) / "bin" / "lab"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P -m lab "$@"\n')
    command.chmod(0o755)


if __name__ == "__main__":
    unpack_collections(BORROWED, SITE_PACKAGES)
    link_checkout()
    link_lab()
