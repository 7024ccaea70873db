"""The `lab` command as pip installs it. The package is then in a folder that is not on Python's path."""

import sys
from pathlib import Path


def main() -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from lab.__main__ import main as run

    return run()
