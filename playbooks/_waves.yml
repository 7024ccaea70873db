---
# The waves that talos_operation has passed on, for the upgrade_purpose of the playbook that imports this one.
- name: Work through the waves
  hosts: "{{ hostvars.localhost._talos_run.waves | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.waves | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Maintain the nodes of the wave
      block:
        - name: Take the node through its maintenance
          ansible.builtin.import_role:
            name: bronze.talos.upgrade
          vars:
            _upgrade_planned: true
      rescue:
        - name: Report and stop
          ansible.builtin.import_role:
            name: bronze.talos.upgrade
            tasks_from: stop

- name: Maintain the deferred nodes, which no longer fitted their waves
  hosts: >-
    {{ hostvars.localhost._talos_run.waves | default([]) | flatten | map('extract', hostvars | default({}))
       | selectattr('_upgrade_maintenance.deferred') | map(attribute='inventory_hostname') }}
  serial: 1
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Maintain the nodes of the wave
      block:
        - name: Take the node through its maintenance
          ansible.builtin.import_role:
            name: bronze.talos.upgrade
      rescue:
        - name: Report and stop
          ansible.builtin.import_role:
            name: bronze.talos.upgrade
            tasks_from: stop
