"""Whether ansible-core is new enough. Ansible itself only warns, and then fails on the first name that it lacks."""

from pathlib import Path

import yaml
from ansible.errors import AnsibleError
from ansible.release import __version__
from packaging.version import Version

RUNTIME = Path(__file__).resolve().parents[2] / "meta" / "runtime.yml"
OLDEST = Version(yaml.safe_load(RUNTIME.read_text())["requires_ansible"].removeprefix(">="))


def is_supported() -> bool:
    return Version(__version__).release >= OLDEST.release


def require_supported() -> None:
    if not is_supported():
        raise AnsibleError(
            f"bronze.talos needs ansible-core {OLDEST.major}.{OLDEST.minor} or later, and this is {__version__}. "
            f"Install it with Python 3.11 or later: python3 -m pip install 'ansible-core>={OLDEST}'"
        )
