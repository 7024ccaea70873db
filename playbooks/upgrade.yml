---
- name: Check and plan
  ansible.builtin.import_playbook: _preflight.yml
  vars:
    upgrade_purpose: upgrade

- name: Roll out Talos, and config that needs a reboot
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: upgrade

- name: Move to a newer contract, and upgrade Kubernetes
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Upgrade
      block:
        - name: Move the contract, upgrade the control plane, and plan the kubelets' waves
          bronze.talos.talos_operation:
            name: kubernetes
            nodes: "{{ _run_found.targets }}"
            defer_rollouts: true
          run_once: true
          register: _run_found
          # The next play counts each change for its own node.
          changed_when: false

        - name: Tell the following plays which hosts have work
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: publish
      rescue:
        - name: Report and stop
          ansible.builtin.import_role:
            name: bronze.talos.upgrade
            tasks_from: stop

- name: Count each change for the node that it was made to
  hosts: "{{ hostvars.localhost._talos_run.result.changed_hosts | default([]) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Move the contract, or upgrade the control plane
      ansible.builtin.assert:
        that: true
        quiet: true
      changed_when: true

- name: Upgrade the kubelets
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: kubelet

- name: Finish
  ansible.builtin.import_playbook: _finish_roll.yml
  vars:
    upgrade_purpose: upgrade
