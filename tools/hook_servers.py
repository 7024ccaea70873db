"""Install what the tests of examples/hooks need into a folder of its own. Nothing is started."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.install_collections import unpack_collections

FOLDER = Path(sys.prefix) / "hook-servers"
PACKAGES = ("boto3==1.45.11", "flask==3.1.3", "flask-cors==6.1.0", "moto[s3]==5.2.7", "sushy-tools==2.2.0")
COLLECTIONS = ("amazon/aws", "community/general")
ALERTMANAGER = "prometheus-alertmanager"


def unpack_alertmanager() -> None:
    """Installing Debian's package would start a service that listens on every address."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", ALERTMANAGER], cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "--extract", next(Path(scratch).glob("*.deb")), scratch], check=True)
        shutil.copy(Path(scratch) / "usr" / "bin" / ALERTMANAGER, FOLDER / "bin")
        shutil.copytree(Path(scratch) / "usr" / "share", FOLDER / "share", dirs_exist_ok=True)


if __name__ == "__main__":
    subprocess.run([sys.executable, "-m", "venv", FOLDER], check=True)
    subprocess.run([FOLDER / "bin" / "python", "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
    unpack_collections(COLLECTIONS, FOLDER / "collections")
    if shutil.which("apt-get"):
        unpack_alertmanager()
    else:
        print("There is no apt-get, so the tests with Alertmanager will skip.")
