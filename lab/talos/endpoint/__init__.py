"""The ways to the Kubernetes API: each control plane's own port, and the VIP."""
