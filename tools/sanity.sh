#!/usr/bin/env bash
# Run `ansible-test sanity` on what is shipped. Arguments are passed on, such as --test pylint.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
tarball=$checkout/dist/bronze-talos-$(sed --quiet 's/^version: //p' "$checkout/galaxy.yml").tar.gz
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
collection=$scratch/ansible_collections/bronze/talos

mkdir -p "$collection/tests/sanity"
tar --extract --file "$tarball" --directory "$collection"
cp "$checkout/tests/config.yml" "$collection/tests"
cd "$collection"

# CONTRIBUTING.md has the reason for each of these exceptions.
series=$(python -c 'from ansible.release import __version__; print(__version__.rpartition(".")[0])')
grep --files-with-matches '^from \.\.' plugins/modules/*.py | sed 's/$/ validate-modules:import-error/' >"tests/sanity/ignore-$series.txt"
echo 'plugins/module_utils/_clients/transport.py replace-urlopen' >>"tests/sanity/ignore-$series.txt"
find plugins -name '*.py' -exec sed --in-place \
  '1i # pylint: disable=unsupported-binary-operation,disallowed-name,unidiomatic-typecheck' {} +
ansible-test sanity --skip-test import --python "$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')" "$@"
