"""How a preset tells whether a cluster uses a feature that a known risk depends on."""

from collections.abc import Callable, Iterable, Sequence

from .._base.yaml_text import Document
from .._clients.kubernetes import Kubernetes

# Names the objects that use the feature, and raises `Unreadable` if it cannot tell. The second argument has the CRDs
# that the run applies before the step, which count in place of the live ones.
FeatureReader = Callable[[Kubernetes, Sequence[Document]], Iterable[str]]
