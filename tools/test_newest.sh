#!/usr/bin/env bash
# Run the unit tests and build a lab cluster on the newest ansible-core, with Helm 4.
set -euo pipefail
cd "$(dirname "$0")/.."
pinned=$PWD/.venv
newest=$pinned/newest

# The newest ansible-core needs a newer Python than the collection does.
"$pinned/bin/python" tools/install_programs.py python 'python=3.13'
"$pinned/programs/python/bin/python" -m venv "$newest"
grep --invert-match '^ansible-core' tools/requirements.txt >"$newest/requirements.txt"
"$newest/bin/pip" install --quiet --upgrade ansible-core --requirement "$newest/requirements.txt"
COMMUNITY_PACKAGE=ansible "$newest/bin/python" tools/install_collections.py

ln --symbolic --force --no-dereference "$pinned/programs" "$newest/programs"
ln --symbolic --force "$pinned"/bin/{talosctl,etcd,etcdctl,kube-*,kubectl,helm4} "$newest/bin"
ln --symbolic --force "$pinned/bin/helm4" "$newest/bin/helm"

export PATH=$newest/bin:$PATH
ansible --version
helm version --short
pytest tests/unit --quiet
tools/demo.sh
