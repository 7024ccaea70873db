from collections.abc import Sequence
from typing import Any

from ...module_utils._config.userdata import parse_template, render_userdata
from ...module_utils._inventory.variables.node import Requirement


def userdata(
    machine_config: str,
    template: str | None = None,
    cluster_id: str = "",
    host: str = "",
    requirements: Sequence[Any] = (),
) -> str:
    if not template:
        return machine_config
    return render_userdata(
        parse_template(template, "template"),
        "template",
        cluster_id=cluster_id,
        host=host,
        machine_config=machine_config,
        requirements=map(Requirement.model_validate, requirements),
    )
