"""The probes, which measure when the Kubernetes API answers."""
