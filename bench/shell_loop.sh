#!/usr/bin/env bash
# What people script by hand: generate, validate and dry-run each node. Usage: ENDPOINT KUBERNETES ROLE=ADDRESS...
set -euo pipefail
endpoint=$1 kubernetes=$2
shift 2

for node in "$@"; do
  role=${node%=*} address=${node#*=}
  talosctl gen config lab "$endpoint" --with-secrets clusters/lab/secrets.yaml --kubernetes-version "${kubernetes#v}" \
    --with-docs=false --with-examples=false --output-types "$role" --output by-hand.yaml --force
  talosctl validate --mode metal --config by-hand.yaml
  talosctl apply-config --dry-run --talosconfig clusters/lab/out/talosconfig --endpoints "$address" --nodes "$address" \
    --file by-hand.yaml
done
