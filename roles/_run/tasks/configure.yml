---
- name: Apply the machine configs, wave by wave
  ansible.builtin.import_tasks: waves.yml
  vars:
    _run_waves: "{{ hostvars.localhost._talos_run.waves | select('subset', _run_nodes) | list }}"
    _run_node_role: bronze.talos.machine_config

- name: Change many workers at once, where nothing restarts
  ansible.builtin.include_tasks: together.yml
  when: inventory_hostname in hostvars.localhost._talos_run.together
