---
# Ansible forks for every host even to skip a task, but not for a meta task. The delegate includes all the waves.
- name: Leave out the workers that are changed together
  ansible.builtin.meta: end_role
  when:
    - inventory_hostname != ansible_play_batch[0]
    - inventory_hostname in hostvars.localhost._talos_run.together

- name: Apply the machine configs, wave by wave
  ansible.builtin.import_tasks: waves.yml
  vars:
    _run_waves: "{{ hostvars.localhost._talos_run.waves | select('subset', _run_nodes) | list }}"
    _run_node_role: bronze.talos.machine_config
