# The lab sets the version as it packages the chart.
apiVersion: v2
name: flux2
description: A stand-in with the workload names of Flux's chart. The lab plays the controllers.
version: 0.0.0
appVersion: 2.8.5
