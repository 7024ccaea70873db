#!/usr/bin/env bash
# Check the built tarball as Galaxy would, and its documentation as docs.ansible.com would.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
export PATH=$checkout/.venv/publishing/bin:$PATH
tarball=$checkout/dist/bronze-talos-$(sed --quiet 's/^version: //p' "$checkout/galaxy.yml").tar.gz
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir -p ansible_collections/bronze/talos
tar --extract --file "$tarball" --directory ansible_collections/bronze/talos
cp -r "$checkout"/.venv/lib/python*/site-packages/ansible_collections/kubernetes ansible_collections/
export ANSIBLE_COLLECTIONS_PATH=$scratch

antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck ansible_collections/bronze/talos
python -m galaxy_importer.main "$tarball"
