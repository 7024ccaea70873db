"""What a public bug report may show of Flux."""

from ..._clients.kubernetes import Kind
from ..._contracts.reported import CONDITIONS, Reported
from .release import RELEASE
from .resources import SOURCE_API

STATUS = f"spec.suspend metadata.generation status.observedGeneration {CONDITIONS}"
HISTORY = "status.history.chartName status.history.chartVersion status.history.status"
REPORTED = [
    Reported(RELEASE, f"{STATUS} {HISTORY}", secret_fields="spec.values spec.postRenderers"),
    Reported(Kind("kustomize.toolkit.fluxcd.io/v1", "kustomizations"), STATUS, "spec.postBuild spec.patches"),
    Reported(Kind(SOURCE_API, "gitrepositories"), STATUS, secret_fields="spec.url"),
    Reported(Kind(SOURCE_API, "helmrepositories"), STATUS, secret_fields="spec.url"),
]
