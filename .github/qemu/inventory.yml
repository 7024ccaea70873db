---
# The machines that workflows/conformance.yml creates. talosctl gives them addresses from .2 on, control planes first.
all:
  vars:
    talos_cluster_name: qemu
    talos_endpoint: https://10.5.0.50:6443
    talos_version: "{{ lookup('ansible.builtin.env', 'BOOTED_TALOS') }}"
    talos_config_contract: v1.13
    talos_kubernetes_version: v1.34.3
    talos_install_disk: /dev/vda
  children:
    talos_controlplane:
      hosts:
        cp1: {ansible_host: 10.5.0.2}
        cp2: {ansible_host: 10.5.0.3}
        cp3: {ansible_host: 10.5.0.4}
    talos_worker:
      hosts:
        w1: {ansible_host: 10.5.0.5}
