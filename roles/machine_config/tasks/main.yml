---
- name: Install the node, or change it without a reboot
  bronze.talos.talos_patch:
