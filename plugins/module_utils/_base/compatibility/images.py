"""The tags of the images that Talos pulls although no machine config names them.

Source: https://github.com/siderolabs/talos/tree/v1.14.0-rc.1/pkg/images, at each release's tag.
"""

from ..versions import Version

# Each release that changed one of the tags: of etcd, CoreDNS, pause, Flannel and kube-network-policies.
TAGS = {
    Version.parse(talos): tags
    for talos, *tags in (
        ("1.10.0", "v3.5.21", "v1.12.1", "3.10", "v0.26.7"),
        ("1.10.9", "v3.5.26", "v1.12.1", "3.10", "v0.26.7"),
        ("1.11.0", "v3.6.4", "v1.12.2", "3.10", "v0.27.2"),
        ("1.11.1", "v3.6.4", "v1.12.3", "3.10", "v0.27.2"),
        ("1.11.3", "v3.6.5", "v1.12.4", "3.10", "v0.27.4"),
        ("1.12.0", "v3.6.7", "v1.13.2", "3.10", "v0.27.4"),
        ("1.12.5", "v3.6.8", "v1.13.2", "3.10", "v0.27.4"),
        ("1.12.7", "v3.6.9", "v1.13.2", "3.10", "v0.27.4"),
        ("1.12.8", "v3.6.11", "v1.14.3", "3.10.1", "v0.27.4"),
        ("1.12.9", "v3.6.11", "v1.14.2", "3.10.1", "v0.27.4"),
        ("1.13.0", "v3.6.9", "v1.14.2", "3.10.1", "v0.28.4", "v1.0.0"),
        ("1.13.1", "v3.6.11", "v1.14.2", "3.10.1", "v0.28.4", "v1.0.0"),
        ("1.13.4", "v3.6.12", "v1.14.2", "3.10.1", "v0.28.5", "v1.0.0"),
        ("1.13.7", "v3.6.12", "v1.14.4", "3.10.1", "0.28.7", "v1.1.0"),
        ("1.13.8", "v3.6.12", "v1.14.6", "3.10.1", "0.28.8", "v1.1.0"),
        ("1.14.0-rc.1", "3.7.1", "v1.14.6", "3.10.2", "0.28.9", "v1.1.1"),
    )
}
# The last release of each minor version that was compared with the table.
LAST_KNOWN = {
    each.series: each for each in map(Version.parse, ("1.10.9", "1.11.6", "1.12.11", "1.13.9", "1.14.0-rc.1"))
}
