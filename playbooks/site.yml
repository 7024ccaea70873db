---
- name: Check everything before touching anything
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Survey the clusters
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: survey

- name: Prepare each cluster
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Prepare
      block:
        - name: Create the secrets bundle if needed, and take the cluster lock
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: prepare
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort

- name: Configure the nodes that need it
  hosts: "{{ hostvars.localhost._talos_run.waves | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.waves | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Configure
      block:
        - name: Apply the machine config
          ansible.builtin.import_role:
            name: bronze.talos.machine_config
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort

- name: Change many workers at once, where nothing restarts
  hosts: "{{ hostvars.localhost._talos_run.together | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Configure
      block:
        - name: Apply the machine configs
          bronze.talos.talos_patch_together:
          run_once: true
          # The next task gives each host its own result.
          changed_when: false
          failed_when: _talos_together.failures is not defined
          register: _talos_together

        - name: Change the node without a reboot
          ansible.builtin.assert:
            that: inventory_hostname not in _talos_together.failures
            fail_msg: "{{ _talos_together.failures[inventory_hostname] | default('It failed.') }}"
            quiet: true
          changed_when: inventory_hostname in _talos_together.hosts
      rescue:
        - name: Stop the run
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: abort

- name: Bring each cluster up
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _talos_targets: "{{ hostvars.localhost._talos_run.targets }}"
  tasks:
    - name: Bring up
      block:
        - name: Bootstrap
          ansible.builtin.import_role:
            name: bronze.talos.bootstrap

        - name: Set up the network, GitOps and storage
          when: _bootstrap_result.running
          block:
            - name: Take the cluster lock
              bronze.talos.talos_lock:

            - name: Bring up the network
              ansible.builtin.import_role:
                name: bronze.talos.cni

            - name: Label and taint the workers
              bronze.talos.node_metadata:
                nodes: "{{ _talos_targets }}"

            - name: Approve kubelet certificates
              ansible.builtin.import_role:
                name: bronze.talos._kubelet_certs

            - name: Hand over to Argo CD or Flux
              ansible.builtin.import_role:
                name: bronze.talos.gitops

            - name: Register the data disks
              ansible.builtin.import_role:
                name: bronze.talos.storage

            - name: Prepare for Linkerd
              ansible.builtin.import_role:
                name: bronze.talos.linkerd
      always:
        - name: Release the cluster lock
          bronze.talos.talos_lock:
            state: released
