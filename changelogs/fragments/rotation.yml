---
minor_changes:
  - The playbook ``rotate`` and the module ``talos_rotate`` replace the secrets in ``talos_rotate`` on a running cluster.
  - The playbook ``restore`` refuses a snapshot whose Secrets the bundle cannot read, and names the older bundle that can.
  - The lab restarts its real API server and etcd with the CAs, signing keys and encryption providers of the config.
