"""Give every play of a rehearsal the lab's variables as extra variables, whichever program has started Ansible."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase
from ansible.template import trust_as_template


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "lab_overrides"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_play_start(self, play: Any) -> None:
        overrides = json.loads(Path(os.environ["LAB_REHEARSAL"], "overrides.json").read_text())
        variables = play.get_variable_manager().extra_vars
        variables.update(overrides["for_all"])
        variables["lab_host_overrides"] = overrides["by_host"]
        for name in overrides["by_host"]:
            variables[name] = trust_as_template(
                f"{{{{ lab_host_overrides.{name}[inventory_hostname] | default('') }}}}"
            )
