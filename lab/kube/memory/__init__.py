"""etcd, the API server, the controller manager and the scheduler of Kubernetes 1.34, inside the process."""
