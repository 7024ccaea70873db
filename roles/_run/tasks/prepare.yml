---
- name: Create the secrets bundle of a new cluster
  bronze.talos.talos_secrets:

- name: Write the talosconfig and kubeconfig
  bronze.talos.talos_credentials:
    admin_files: true

- name: Take the cluster lock
  bronze.talos.talos_lock:
