---
- name: Check and plan
  ansible.builtin.import_playbook: _preflight.yml
  vars:
    upgrade_purpose: reboot

- name: Reboot the nodes
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: reboot

- name: Finish
  hosts: "{{ hostvars.localhost._talos_run.leads | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Let other runs in
      bronze.talos.talos_lock:
        state: released
