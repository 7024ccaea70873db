import os
from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.chart_store import ChartStore
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._clients.web import Web


def real_cilium_chart(version) -> Path:
    path = ChartStore(Web(Transport(), os.environ), os.environ).cache / f"cilium-{version}.tgz"
    if not path.is_file():
        pytest.skip(f"the chart cache does not hold cilium-{version}.tgz; `make charts` fetches it")
    return path
