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
  hosts: "{{ hostvars.localhost._talos_run.leads | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Upgrade
      block:
        - name: Move to the inventory's contract, a canary first
          bronze.talos.talos_contract_move:
            nodes: "{{ _run_found.targets }}"
          when: inventory_hostname in _run_found.busy
          register: _upgrade_contract

        - name: Save a snapshot of etcd that fits the new contract
          bronze.talos.talos_backup:
          when: _upgrade_contract.finished | default(false)

        - name: Upgrade the control plane, stage by stage
          bronze.talos.talos_kubernetes_upgrade:
            part: controlplane
            nodes: "{{ _run_found.targets }}"
          when: inventory_hostname in _run_found.kubernetes

        - name: Plan the kubelets' waves
          bronze.talos.talos_upgrade_plan:
            purpose: kubelet
            nodes: "{{ _run_found.targets }}"
          run_once: true
          register: _run_found

        - name: Pass the work on
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: publish
      rescue:
        - name: Report and stop
          ansible.builtin.import_role:
            name: bronze.talos.upgrade
            tasks_from: stop

- name: Upgrade the kubelets
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: kubelet

- name: Finish
  ansible.builtin.import_playbook: _finish_roll.yml
  vars:
    upgrade_purpose: upgrade
