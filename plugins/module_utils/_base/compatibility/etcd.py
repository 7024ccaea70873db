"""The etcd of each Talos release, what a step to its next minor version needs, and the flags that it loses."""

from ..versions import Minor, Version

# Each Talos release that changed its default etcd, from DefaultEtcdVersion at Talos's tags.
# Source: https://github.com/siderolabs/talos/blob/v1.14.0-rc.1/pkg/machinery/constants/constants.go
SHIPPED = {
    Version.parse(talos): Version.parse(etcd)
    for talos, etcd in (
        *(("1.10.0", "3.5.21"), ("1.10.9", "3.5.26")),
        *(("1.11.0", "3.6.4"), ("1.11.3", "3.6.5")),
        *(("1.12.0", "3.6.7"), ("1.12.5", "3.6.8"), ("1.12.7", "3.6.9"), ("1.12.8", "3.6.11")),
        *(("1.13.0", "3.6.9"), ("1.13.1", "3.6.11"), ("1.13.4", "3.6.12")),
        ("1.14.0", "3.7.1"),
    )
}
# What every member must run before the first one moves to a minor version, and the Talos releases to take for it.
# etcd now advises 3.5.32 before 3.6, but no Talos ships that. Talos 1.13.1 was withdrawn.
# Source: https://etcd.io/docs/v3.7/upgrades/, the guides to 3.6 and 3.7
REQUIRED = {
    Minor(3, 6): (Version(3, 5, 26), (Version(1, 10, 9),)),
    Minor(3, 7): (Version(3, 6, 11), (Version(1, 12, 8), Version(1, 13, 2))),
}

# Source: the same guides.
NO_EXPERIMENTAL_FLAGS = Minor(3, 7)
REMOVED_FLAGS = {
    Minor(3, 6): """
        enable-v2 experimental-enable-v2v3 proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout
        proxy-refresh-interval proxy-write-timeout
    """.split(),
    Minor(3, 7): ["discovery", "discovery-proxy"],
}
# Talos passes experimental flags of its own to etcd before this version.
WITHOUT_EXPERIMENTAL_FLAGS = Minor(1, 14)

# The oldest etcd that a config may pin, from each of these versions of Talos on.
# Source: https://github.com/siderolabs/talos/blob/v1.14.0-rc.1/hack/release.toml
OLDEST_ETCD = {Minor(1, 14): Minor(3, 6)}
