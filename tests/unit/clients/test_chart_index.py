"""What is read from a chart repository's index."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.charts import Chart
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.chart_store import ChartStore

CHART = Chart("rook-ceph", Version(1, 20, 6), "https://charts.example", "talos_rook")
INDEX = f"""
entries:
  rook-ceph:
    - {{version: v1.20.6, urls: [rook-ceph-v1.20.6.tgz], digest: {"a" * 64}}}
    - {{version: 1.21.0-beta.0, urls: [rook-ceph-1.21.0-beta.0.tgz]}}
    - {{version: 1.19, urls: [rook-ceph-1.19.tgz]}}
    - {{version: v1.18.0}}
"""


def store(tmp_path, index):
    return ChartStore(SimpleNamespace(fetch=lambda url, timeout: index), {"XDG_CACHE_HOME": str(tmp_path)})


@pytest.mark.parametrize("index", [INDEX.encode(), INDEX.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_version_counts_with_or_without_a_v_if_it_has_three_parts_and_an_archive(tmp_path, index):
    assert store(tmp_path, index).versions(CHART) == {Version(1, 20, 6), Version(1, 21, 0, "beta.0")}
    assert store(tmp_path, index).digest(CHART) == "a" * 64


@pytest.mark.parametrize(
    "index", [b"", b"<html>Sign in</html>", b"\xff\x00{", b"entries: {rook-ceph: 3}", b"entries: {rook-ceph: [x]}"]
)
def test_an_answer_that_lists_nothing_is_an_error_that_names_the_index(tmp_path, index):
    with pytest.raises(TalosError, match=r"charts\.example/index\.yaml"):
        store(tmp_path, index).versions(CHART)
