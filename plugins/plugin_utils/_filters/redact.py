from typing import Any

from ...module_utils._config.redaction import redact_whole


def redact(value: Any) -> Any:
    return redact_whole(value)
