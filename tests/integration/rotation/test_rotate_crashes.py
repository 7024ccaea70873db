"""rotate.yml is killed after one of its writes and run again."""

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import REQUEST, assert_settled, bundle_of, talos_error

from support.crashes import EVERY_WRITE, crash_and_rerun, points, writes_of
from support.lab import needs_talosctl
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("version", "secrets"),
    [
        ("v1.12.6", "all" if EVERY_WRITE else "talos_ca,discovery"),
        pytest.param("v1.14.0", "all", marks=needs_talosctl(14)),
    ],
)
def test_a_killed_rotation_ends_the_same(tmp_path, version, secrets):
    variables, request = {**BARE, "talos_wait_timeout": 180}, {**REQUEST, "talos_rotate": secrets}
    with running_cluster(
        tmp_path, variables, controlplanes=1, workers=1, no_storage=True, talos_version=version
    ) as cluster:
        cluster.lab.expect("quorum-lost", *(rotating.GAPS if version == "v1.12.6" else ()))
        rotating.add_secrets(cluster)
        first = bundle_of(cluster)
        writes = writes_of(cluster, "rotate", **request)
        kept = rotating.values(first) & rotating.values(bundle_of(cluster))

        for point in points(writes, [(0.2, 0.8)]):
            before, talosconfig = bundle_of(cluster), rotating.copy_of(cluster, "talosconfig", tmp_path)
            if not crash_and_rerun(cluster, point, writes, "rotate", **request):
                break
            assert rotating.values(before) & rotating.values(bundle_of(cluster)) == kept, f"after write {point}"
            assert all(talos_error(cluster, talosconfig, host) for host in ("cp1", "w1"))
            assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
            assert_settled(cluster)
