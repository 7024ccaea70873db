# The lab sets the version as it packages the chart.
apiVersion: v2
name: argo-cd
description: A stand-in with the workload names of Argo CD's chart. The lab plays the controller.
version: 0.0.0
appVersion: v3.4.4
kubeVersion: ">= 1.25.0-0"
