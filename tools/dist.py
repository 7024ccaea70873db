"""Build the collection's tarball, with the pinned charts that the cache holds."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from charts import PINS

from ansible_collections.bronze.talos.plugins.module_utils._clients.chart_store import EMBEDDED, ChartStore
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._clients.web import Web

CHECKOUT = Path(__file__).resolve().parents[1]


def embed_charts(folder: Path) -> None:
    cache = ChartStore(Web(Transport(), os.environ), os.environ).cache
    for name, digests in PINS.items():
        for version, digest in digests.items():
            archive = cache / f"{name}-{version}.tgz"
            if archive.is_file() and hashlib.sha256(archive.read_bytes()).hexdigest() == digest:
                folder.mkdir(exist_ok=True)
                shutil.copy(archive, folder)
            else:
                print(f"Not embedded, so downloaded at first use: {archive.name}. `make charts` fetches it.")


def build(destination: Path) -> None:
    ignored = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["build_ignore"]
    with tempfile.TemporaryDirectory() as scratch:
        staging = Path(scratch) / "collection"
        shutil.copytree(CHECKOUT, staging, ignore=shutil.ignore_patterns("__pycache__", *ignored))
        embed_charts(staging / EMBEDDED.name)
        command = ["collection", "build", "--force", "--output-path", str(destination), str(staging)]
        subprocess.run([Path(sys.executable).with_name("ansible-galaxy"), *command], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]).absolute())
