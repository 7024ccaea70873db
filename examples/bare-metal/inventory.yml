---
# Three control planes behind a VIP and three workers with Longhorn disks, all on static addresses.
all:
  vars:
    talos_cluster_name: prod
    talos_endpoint: https://{{ vip }}:6443
    talos_version: v1.14.0
    talos_config_contract: v1.14
    talos_kubernetes_version: v1.34.3
    talos_install_disk: {type: ssd, size: "<= 512GB"}
    talos_extensions: [siderolabs/intel-ucode]

    # Your own variables, for the templates in clusters/prod/group_patches.
    vip: 192.0.2.10
    gateway: 192.0.2.1
    prefix_length: 24
    nameservers: [192.0.2.1]
  children:
    talos_controlplane:
      hosts:
        # talos_maintenance_address is what DHCP gave the machine when it booted the ISO. Remove it after the install.
        cp1: {ansible_host: 192.0.2.11, talos_machine_mac: "00:00:5e:00:53:11", talos_maintenance_address: 192.0.2.111}
        cp2: {ansible_host: 192.0.2.12, talos_machine_mac: "00:00:5e:00:53:12", talos_maintenance_address: 192.0.2.112}
        cp3: {ansible_host: 192.0.2.13, talos_machine_mac: "00:00:5e:00:53:13", talos_maintenance_address: 192.0.2.113}
    talos_worker:
      vars:
        talos_storage_preset: longhorn-v1
        talos_storage_disk_selector: disk.transport == 'nvme' && !system_disk
      hosts:
        w1: {ansible_host: 192.0.2.21, talos_machine_mac: "00:00:5e:00:53:21", talos_maintenance_address: 192.0.2.121}
        w2: {ansible_host: 192.0.2.22, talos_machine_mac: "00:00:5e:00:53:22", talos_maintenance_address: 192.0.2.122}
        w3: {ansible_host: 192.0.2.23, talos_machine_mac: "00:00:5e:00:53:23", talos_maintenance_address: 192.0.2.123}
