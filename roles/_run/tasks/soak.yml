---
- name: Wait while the cluster stays healthy
  bronze.talos.talos_soak:
    later: "{{ _run_later }}"
    # This play may have only the nodes with work, and a change can break the others too.
    watch: "{{ hostvars.localhost._talos_run.hosts }}"
    # A new cluster may have no CNI yet, and a repair has to work on a fleet with a sick cluster.
    always_check: "{{ hostvars.localhost._talos_start.run.playbook in ['upgrade', 'reboot'] }}"
  run_once: true
  register: _run_soaked

- name: Leave the later clusters for the next run
  ansible.builtin.meta: end_play
  when: not _run_soaked.may_go_on
