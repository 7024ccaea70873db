"""The Applications that are exported beside the CNI's."""

from collections.abc import Callable, Iterable

from ..._model.cluster import Cluster
from ..._model.yaml_text import Document
from ..linkerd import linkerd_applications
from ..storage.longhorn import longhorn_applications

# A provider gives nothing for a cluster that does not use it.
Provider = Callable[[Cluster], Iterable[Document]]

PROVIDERS: list[Provider] = [linkerd_applications, longhorn_applications]
