#!/usr/bin/env bash
# A job's cache vanishes with it, so each job would download a talosctl or helm that the image lacks.
# talosctl should have the minor version of your newest node, or of the version that you upgrade to.
set -euo pipefail
talosctl=v1.14.0
helm=v3.19.0
sops=v3.13.1
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
cd "$(mktemp -d)"

release=https://github.com/siderolabs/talos/releases/download/$talosctl
curl --fail --location --remote-name-all "$release/talosctl-linux-$arch" "$release/sha256sum.txt"
sha256sum --check --ignore-missing sha256sum.txt
install "talosctl-linux-$arch" /usr/local/bin/talosctl

archive=helm-$helm-linux-$arch.tar.gz
curl --fail --location --remote-name-all "https://get.helm.sh/$archive" "https://get.helm.sh/$archive.sha256sum"
sha256sum --check "$archive.sha256sum"
tar --extract --file "$archive" --strip-components 1 --directory /usr/local/bin "linux-$arch/helm"

release=https://github.com/getsops/sops/releases/download/$sops
curl --fail --location --remote-name-all "$release/sops-$sops.linux.$arch" "$release/sops-$sops.checksums.txt"
sha256sum --check --ignore-missing "sops-$sops.checksums.txt"
install "sops-$sops.linux.$arch" /usr/local/bin/sops
