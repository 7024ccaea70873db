---
# Each stage has a tag. Checks and locking have `always`, and must not inherit a stage's tag, or --skip-tags drops them.
- name: Check everything before touching anything
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _talos_stages: [config, bootstrap, cni, labels, certificates, gitops, storage, linkerd]
  tasks:
    - name: Find the stages that the tags select
      bronze.talos.talos_tags:
        stages: "{{ _talos_stages }}"
      run_once: true
      register: _talos_tags
      tags: always

    - name: Refuse to run a stage without its checks
      ansible.builtin.fail:
        msg: The checks and the cluster lock have the tag `always`, and no stage runs without them. Do not skip it.
      when: "'always' in ansible_skip_tags"
      run_once: true
      # With the tag of a skipped stage, this task would be skipped too.
      tags: ["{{ _talos_stages | difference(ansible_skip_tags) }}"]

    - name: Survey the clusters
      ansible.builtin.import_role:
        name: bronze.talos._run
        tasks_from: survey
      when: _talos_tags.selected
      tags: always

    # If no stage runs, there was no survey, and the fact may be that of an earlier playbook.
    - name: Leave no hosts to the plays that the tags skip
      ansible.builtin.set_fact:
        _talos_run: "{{ (hostvars.localhost._talos_run | combine(_no_configs)) if _talos_tags.selected else {} }}"
      vars:
        _no_configs: {waves: [], together: []}
      when: "'config' not in _talos_tags.stages"
      delegate_to: localhost
      delegate_facts: true
      run_once: true
      tags: always

- name: Prepare each cluster
  hosts: "{{ hostvars.localhost._talos_run.delegates | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tags: always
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
  tags: config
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
  tags: config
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
    _talos_later_stages: "{{ _talos_tags.stages | difference(['config', 'bootstrap']) }}"
  tasks:
    - name: Bring up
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

        - name: Set up the network, GitOps and storage
          when:
            - _talos_later_stages | length > 0
            - "'bootstrap' not in _talos_tags.stages or _bootstrap_result.running"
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
      always:
        - name: Release the cluster lock
          bronze.talos.talos_lock:
            state: released
          tags: always

- name: Count each change for the node that it was made to
  ansible.builtin.import_playbook: _node_changes.yml
  tags: always
