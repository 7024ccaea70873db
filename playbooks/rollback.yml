---
- name: Check and plan
  ansible.builtin.import_playbook: _preflight.yml
  vars:
    upgrade_purpose: rollback

- name: Roll the nodes back
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: rollback

- name: Finish
  ansible.builtin.import_playbook: _finish_roll.yml
  vars:
    upgrade_purpose: rollback
