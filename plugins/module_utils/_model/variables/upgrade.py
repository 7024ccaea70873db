from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from .fields import Text, Variables


class UpgradeVariables(Variables):
    """Upgrades"""

    max_unavailable: Annotated[Text, StringConstraints(pattern=r"^[1-9][0-9]*%?$"), BeforeValidator(str)] = "1"
    """Workers that may be down at once: a number or a percentage."""
