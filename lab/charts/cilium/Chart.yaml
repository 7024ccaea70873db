# The lab sets both versions as it packages the chart.
apiVersion: v2
name: cilium
description: A stand-in with the names that matter in Cilium's chart. It installs no working network.
version: 0.0.0
appVersion: 0.0.0
kubeVersion: ">= 1.21.0-0"
