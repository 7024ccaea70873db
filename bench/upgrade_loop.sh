#!/usr/bin/env bash
# What people script by hand: upgrade one node at a time. Usage: IMAGE NAME=ADDRESS...
set -euo pipefail
export KUBECONFIG=clusters/lab/out/kubeconfig TALOSCONFIG=clusters/lab/out/talosconfig
image=$1
shift

for node in "$@"; do
  name=${node%=*} address=${node#*=}
  kubectl drain "$name" --ignore-daemonsets --delete-emptydir-data
  # It returns once the machine has a new boot ID and is ready, which includes its Node.
  talosctl upgrade --nodes "$address" --image "$image"
  kubectl uncordon "$name"
done
