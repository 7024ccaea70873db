"""What a preset lets into a public bug report."""

from dataclasses import dataclass

from .._clients.kubernetes import Kind

CONDITIONS = """
    status.conditions.type status.conditions.status status.conditions.reason status.conditions.message
    status.conditions.lastTransitionTime
"""


@dataclass(frozen=True)
class Reported:
    """The objects of one kind. Their name and namespace are always taken."""

    kind: Kind
    # Dotted paths, with white space between them. A path passes through lists, `*` is any key, and only scalars count.
    fields: str
    # Paths whose values may be secret, such as Helm values. They are masked wherever a message quotes them.
    secret_fields: str = ""
    # Where the system's own pods run. Their statuses and events are taken too.
    namespace: str = ""
