---
# A node that Ansible has dropped never reaches the rescue section of the role `upgrade`.
- name: Return the dropped nodes to service, unless they may be changing
  bronze.talos.talos_maintenance:
    host: "{{ item }}"
    phase: abandon
  loop: "{{ _run_lost }}"

- name: Stop, since Ansible has dropped a node during a hook
  ansible.builtin.fail:
    msg: >-
      Ansible has dropped {{ _run_lost | join(', ') }}. Either a hook could not reach the host that it delegates to, or
      one of its tasks with run_once has failed, which no rescue section undoes.
