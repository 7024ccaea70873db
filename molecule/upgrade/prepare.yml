---
- name: Build the cluster
  ansible.builtin.import_playbook: bronze.talos.site

- name: Ask for the next version
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Edit the inventory
      ansible.builtin.replace:
        path: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/site/inventory.yml"
        regexp: "talos_version: .*"
        replace: "talos_version: v1.12.7"
