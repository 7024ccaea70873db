---
- name: Fail if the lab saw any harm
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run lab audit
      ansible.builtin.command: lab audit {{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/site
      changed_when: false
