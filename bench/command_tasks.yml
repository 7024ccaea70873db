---
- name: Do the shell loop's three steps as command tasks
  hosts: talos_controlplane:talos_worker
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    config: "{{ inventory_dir }}/by-hand-{{ inventory_hostname }}.yaml"
    folder: "{{ inventory_dir }}/clusters/lab"
  tasks:
    - name: Generate
      ansible.builtin.command: >-
        talosctl gen config lab {{ talos_endpoint }} --with-secrets {{ folder }}/secrets.yaml
        --kubernetes-version {{ talos_kubernetes_version[1:] }} --with-docs=false --with-examples=false
        --output-types {{ 'worker' if 'talos_worker' in group_names else 'controlplane' }} --output {{ config }} --force
      changed_when: false

    - name: Validate
      ansible.builtin.command: talosctl validate --mode metal --config {{ config }}
      changed_when: false

    - name: Dry-run
      ansible.builtin.command: >-
        talosctl apply-config --dry-run --talosconfig {{ folder }}/out/talosconfig
        --endpoints {{ ansible_host }} --nodes {{ ansible_host }} --file {{ config }}
      changed_when: false
