---
# This runs on the user's inventory, and contacts no host.
- name: Evaluate the variables that the scenario needs
  hosts: talos_controlplane:talos_worker
  gather_facts: false
  become: false
  any_errors_fatal: true
  tasks:
    - name: Evaluate each host's variables
      ansible.builtin.set_fact:
        conformance_host:
          name: "{{ inventory_hostname }}"
          is_controlplane: "{{ 'talos_controlplane' in group_names }}"
          address: "{{ ansible_host | default(inventory_hostname, true) | trim }}"
          maintenance_address: "{{ talos_maintenance_address | default('', true) | trim }}"
          talos: "{{ talos_version | trim }}"
          cluster: "{{ talos_cluster_name | trim }}"
          endpoint: "{{ talos_endpoint | trim }}"
          kubernetes: "{{ talos_kubernetes_version | trim }}"
          contract: "{{ talos_config_contract | trim }}"
          cluster_dir: "{{ talos_cluster_dir | default('', true) | trim }}"
          allow: "{{ talos_allow | default([], true) }}"
          wait_seconds: "{{ talos_wait_timeout | default(0, true) | int }}"
          collections_path: "{{ query('ansible.builtin.config', 'COLLECTIONS_PATHS') | flatten }}"

    - name: Write them to the run's folder
      ansible.builtin.copy:
        content: "{{ ansible_play_hosts_all | map('extract', hostvars, 'conformance_host') | list | to_json }}"
        dest: "{{ conformance_answer }}"
        mode: "0600"
      delegate_to: localhost
      run_once: true
      vars:
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
