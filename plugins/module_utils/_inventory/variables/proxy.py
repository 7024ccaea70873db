"""The type of `talos_proxy`."""

from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from ..._base.proxy import ProxyAddress
from .fields import Variables

ProxyUrl = Annotated[
    ProxyAddress, PlainValidator(lambda value: ProxyAddress.parse(str(value))), WithJsonSchema({"type": "string"})
]


class ProxyVariable(Variables):
    """This variable alone, for the playbooks that run before there is an inventory."""

    proxy: ProxyUrl | None = None
