---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run lab up
      ansible.builtin.command: lab up {{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/site {{ lookup('env', 'LAB_OPTIONS') }}
      changed_when: true
