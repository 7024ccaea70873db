"""The Kubernetes half of the lab: a real control plane, with simulated kubelets, Argo CD and Longhorn."""
