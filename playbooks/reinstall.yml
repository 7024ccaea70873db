---
- name: Check and plan
  ansible.builtin.import_playbook: _preflight.yml
  vars:
    upgrade_purpose: reinstall

- name: Reinstall the nodes, one at a time
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: reboot
    _upgrade_work: reinstall

- name: Finish
  ansible.builtin.import_playbook: _finish_roll.yml
  vars:
    upgrade_purpose: reinstall
