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

talos=${1:-v1.12.6}
lab up "$directory" --talos-version "$talos"
# Fails unless that version's own talosctl is at hand.
lab talosctl "$directory" "$talos"
export PATH=$directory/lab/bin:$PATH
talosctl version --client --short
cd "$directory"
ansible-playbook "$site"
show get nodes --label-columns node.longhorn.io/create-default-disk
show get pods --namespace kube-system --selector app.kubernetes.io/part-of=cilium
show get applications --namespace argocd
echo
lab audit .
