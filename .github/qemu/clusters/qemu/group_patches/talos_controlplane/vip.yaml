---
apiVersion: v1alpha1
kind: Layer2VIPConfig
name: 10.5.0.50
link: lan
