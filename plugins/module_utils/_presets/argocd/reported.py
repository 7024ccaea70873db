"""What a public bug report may show of Argo CD."""

from ..._contracts.reported import CONDITIONS, Reported
from .release import APPLICATION

FIELDS = """
    spec.syncPolicy.automated.prune spec.syncPolicy.automated.selfHeal
    status.sync.status status.health.status status.health.message status.reconciledAt status.operationState.phase
    status.operationState.message status.operationState.startedAt status.operationState.finishedAt
"""
REPORTED = [Reported(APPLICATION, FIELDS + CONDITIONS, secret_fields="spec.source spec.sources")]
