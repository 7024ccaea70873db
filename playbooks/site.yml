---
# Each stage has a tag. Checks and locking have `always`, and must not inherit a stage's tag, or --skip-tags drops them.
- name: Start
  ansible.builtin.import_playbook: _start.yml
  vars:
    _run_playbook: site
    _talos_stages: [config, bootstrap, cni, labels, certificates, gitops, storage, linkerd]

- name: Check everything before touching anything
  hosts: "{{ hostvars.localhost._talos_run.pattern | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tags: always
  tasks:
    - name: Check
      block:
        - name: Survey the clusters
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: survey

        - name: Leave no host to configure, if the tags skip that stage
          ansible.builtin.set_fact:
            _talos_run: "{{ hostvars.localhost._talos_run | combine(_no_configs) }}"
          vars:
            _no_configs: {waves: [], together: [], batches: "{{ _run_found.delegates | batch(1) | list }}"}
          when: "'config' not in _talos_tags.stages"
          delegate_to: localhost
          delegate_facts: true
          run_once: true
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop

- name: Make one cluster at a time match the inventory
  hosts: "{{ hostvars.localhost._talos_run.batches | default([]) | flatten }}"
  serial: "{{ hostvars.localhost._talos_run.batches | default([]) | map('length') }}"
  order: inventory
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _run_is_for_cluster: true
    _talos_targets: "{{ hostvars.localhost._talos_run.targets }}"
    _talos_later_stages: "{{ _talos_tags.stages | difference(['config', 'bootstrap']) }}"
  tasks:
    - name: Work on the cluster
      block:
        - name: Create the secrets bundle if needed, and take the cluster lock
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: prepare
          run_once: true
          tags: always

        - name: Configure the nodes that need it
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: configure
          tags: config

        - name: Change many workers at once, where nothing restarts
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: together
          tags: config

        - name: Bring the cluster up
          run_once: true
          block:
            - name: Bootstrap
              ansible.builtin.import_role:
                name: bronze.talos.bootstrap
              tags: bootstrap

            - name: Make sure that the cluster runs, if the tags leave the bootstrap out
              when: _talos_later_stages | length > 0 and 'bootstrap' not in _talos_tags.stages
              tags: always
              block:
                - name: Ask whether the cluster runs
                  bronze.talos.talos_bootstrap:
                    nodes: "{{ _talos_targets }}"
                  check_mode: true
                  changed_when: false
                  register: _talos_cluster

                - name: Refuse the stages that need a running cluster
                  ansible.builtin.fail:
                    msg: The Kubernetes API does not answer, and the tags leave out the bootstrap. Run again without them.
                  when: not _talos_cluster.running

            - name: Ask whether the cluster is paused
              bronze.talos.talos_pause_check:
                work: all that follows the machine configs
              when:
                - _talos_later_stages | length > 0
                - "'bootstrap' not in _talos_tags.stages or _bootstrap_result.running"
              register: _talos_pause_check
              tags: always

            - name: Set up the network, GitOps and storage
              when: _talos_pause_check is not skipped and not _talos_pause_check.stopped
              block:
                - name: Take the cluster lock
                  bronze.talos.talos_lock:
                  tags: always

                - name: Protect the cluster record, if the tags leave out the stage that does so
                  bronze.talos.cni:
                    step: protect_record
                  when: "'cni' not in _talos_tags.stages"
                  tags: always

                - name: Bring up the network
                  ansible.builtin.import_role:
                    name: bronze.talos.cni
                  tags: cni

                - name: Label and taint the workers
                  bronze.talos.node_metadata:
                    nodes: "{{ _talos_targets }}"
                  register: _talos_metadata
                  # The last play counts each change for its own node.
                  changed_when: false
                  tags: labels

                - name: Approve kubelet certificates
                  ansible.builtin.import_role:
                    name: bronze.talos._kubelet_certs
                  tags: certificates

                - name: Hand over to Argo CD or Flux
                  ansible.builtin.import_role:
                    name: bronze.talos.gitops
                  tags: gitops

                - name: Register the data disks
                  ansible.builtin.import_role:
                    name: bronze.talos.storage
                  tags: storage

                - name: Prepare for Linkerd
                  ansible.builtin.import_role:
                    name: bronze.talos.linkerd
                  tags: linkerd

        - name: Release the lock, and let the cluster soak
          ansible.builtin.import_role:
            name: bronze.talos._run
            tasks_from: end_cluster
          tags: always
      rescue:
        - name: Stop the run
          ansible.builtin.include_role:
            name: bronze.talos._run
            tasks_from: stop
            apply:
              tags: always
          tags: always

- name: Count each change for the node that it was made to
  ansible.builtin.import_playbook: _node_changes.yml
  tags: always

- name: Finish
  ansible.builtin.import_playbook: _finish.yml
  vars:
    _run_playbook: site
