---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  vars:
    directory: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/site"
  tasks:
    - name: Run lab down
      ansible.builtin.command:
        cmd: lab down {{ directory }}
        removes: "{{ directory }}/lab"

    - name: Remove its secrets and inventory
      ansible.builtin.file:
        path: "{{ directory }}"
        state: absent
