---
- name: Validate the inventory and compare it with the nodes
  bronze.talos.talos_plan:
    purpose: apply
  run_once: true
  register: _run_found

- name: Keep what was found as a job artifact
  ansible.builtin.set_stats:
    data:
      bronze_talos_site: "{{ _run_found.clusters }}"
    aggregate: false
  run_once: true

- name: Publish the hosts that have work
  ansible.builtin.import_tasks: publish.yml
