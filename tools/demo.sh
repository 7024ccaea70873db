#!/usr/bin/env bash
# Build a cluster on a lab of three control planes and three workers, show it, and stop the lab.
# An argument names the machines' version of Talos.
set -euo pipefail
site=$(cd "$(dirname "$0")/.." && pwd)/playbooks/site.yml
directory=$(mktemp -d)
trap 'lab down "$directory"; rm -rf "$directory"' EXIT

show() {
  printf '\n$ kubectl %s\n' "$*"
  kubectl --kubeconfig clusters/lab/out/kubeconfig --cache-dir cache "$@"
}

lab up "$directory" --talos-version "${1:-v1.12.6}"
# Keep what is downloaded from this lab out of your own cache.
export XDG_CACHE_HOME=$directory/cache
cd "$directory"
ansible-playbook "$site"
show get nodes --label-columns node.longhorn.io/create-default-disk
show get pods --namespace kube-system --selector app.kubernetes.io/part-of=cilium
show get applications --namespace argocd
echo
lab audit .
