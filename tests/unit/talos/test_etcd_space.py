import pytest

from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd_space import (
    DEFAULT_QUOTA,
    NO_QUOTA,
    parse_size,
    running_quota,
    size_text,
)

OWN = (
    "10.0.0.1  2210  S  12  9.1  11 GB  90 MB  etcd_t  /usr/local/bin/etcd --cert-file=/system/secrets/etcd/server.crt"
)
OF_A_POD = "10.0.0.1  7001  S  9  1.2  11 GB  95 MB  pod_t  /usr/local/bin/etcd --quota-backend-bytes=5"


@pytest.mark.parametrize(
    ("text", "size"), [("0 B", 0), ("20 kB", 20_000), ("6.0 MB", 6 * 10**6), ("2.1 GB", 21 * 10**8)]
)
def test_sizes_are_read_and_written_as_talosctl_prints_them(text, size):
    assert parse_size(f"{text} (29.08%)") == size
    assert size_text(size) == text


@pytest.mark.parametrize(
    ("processes", "quota"),
    [
        (f"{OF_A_POD}\n{OWN} --name=cp1", DEFAULT_QUOTA),
        (f"{OWN} --quota-backend-bytes=0", DEFAULT_QUOTA),
        (f"{OWN} --quota-backend-bytes=1 --quota-backend-bytes=4096 --tls-min-version=TLS1.3\n{OF_A_POD}", 4096),
        (f"{OWN} --quota-backend-bytes=-7", NO_QUOTA),
        (OF_A_POD, None),
    ],
)
def test_the_quota_is_that_of_the_process_which_talos_started(processes, quota):
    assert running_quota(processes) == quota
