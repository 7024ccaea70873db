#!/usr/bin/env bash
# How people label their nodes by hand. Usage: KEY VALUE ADDRESS...
set -euo pipefail
patch="{\"machine\": {\"nodeLabels\": {\"$1\": \"$2\"}}}"
shift 2

for address in "$@"; do
  talosctl patch machineconfig --talosconfig clusters/lab/out/talosconfig --endpoints "$address" --nodes "$address" \
    --mode no-reboot --patch "$patch"
done
