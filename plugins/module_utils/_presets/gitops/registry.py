"""The Applications that are exported beside the CNI's."""

from collections.abc import Callable, Iterable

from ..._base.yaml_text import Document
from ..._inventory.cluster import Cluster
from ..linkerd.preset import linkerd_applications
from ..longhorn.preset import longhorn_applications

# A provider gives nothing for a cluster that does not use it.
Provider = Callable[[Cluster], Iterable[Document]]

PROVIDERS: list[Provider] = [linkerd_applications, longhorn_applications]
