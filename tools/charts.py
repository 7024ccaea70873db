"""Fetch every pinned chart into the cache, verified by its digest."""

import os
import sys

from ansible_collections.bronze.talos.plugins.module_utils._base.charts import Chart
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.chart_store import ChartStore
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._clients.web import Web
from ansible_collections.bronze.talos.plugins.module_utils._presets.argocd import preset as argocd
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium import preset as cilium
from ansible_collections.bronze.talos.plugins.module_utils._presets.flux import preset as flux
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS

PINS = {"cilium": cilium.PINS, "argo-cd": argocd.PINS, "flux2": flux.PINS}


def pinned_charts() -> list[Chart]:
    charts = []
    for name, versions in PINS.items():
        prefix = name.replace("-", "").removesuffix("2")
        repository = PRESETS.schema.cluster.model_fields[f"{prefix}_repo"].default
        charts += [
            Chart(name, Version.parse(version), repository, f"talos_{prefix}", pins=versions) for version in versions
        ]
    return charts


if __name__ == "__main__":
    try:
        for chart in pinned_charts():
            print(ChartStore(Web(Transport(), os.environ), os.environ).archive(chart))
    except TalosError as error:
        sys.exit(str(error))
