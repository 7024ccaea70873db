---
# Sets AWX up for one cluster. The awx.awx modules read CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN.
- name: Create the job templates, schedules and workflow of one cluster
  hosts: localhost
  gather_facts: false
  vars:
    cluster: prod
    organization: Default
    # These three must exist: your Git project, the cluster's whole inventory, and the image built from this folder.
    project: clusters
    inventory: "{{ cluster }}"
    execution_environment: bronze-talos
    # A volume that is mounted into the jobs. Anything else vanishes with them.
    backup_dir: /backups/{{ cluster }}
    # Under the working directory, where secrets.yml writes it. A relative path would be sought beside this file.
    bundle_file: "{{ ('clusters/' ~ cluster ~ '/secrets.yaml') | realpath }}"
    bundle: "{{ lookup('file', bundle_file) }}"
    credential_type: "{{ lookup('file', 'credential-type.yml') | from_yaml }}"
    ask_nodes:
      question_name: Hosts, with commas between them
      variable: talos_nodes
      type: text
      required: true
    ask_confirm:
      question_name: The same hosts again, to confirm that their data goes
      variable: talos_confirm
      type: text
      required: true
    ask_cluster:
      question_name: The cluster's name, to confirm that this is for all of it
      variable: talos_confirm
      type: text
      required: true
    ask_addresses:
      question_name: Addresses or subnets, with commas between them
      variable: talos_addresses
      type: text
      required: true
    ask_allow:
      question_name: Guards to override
      variable: talos_allow
      type: multiselect
      choices: [downtime, ownerless_pods]
      required: false
    # None for rotate, which could not store a new bundle in the credential.
    jobs:
      - {name: site, playbook: site}
      - {name: plan, playbook: plan}
      - {name: drift check, playbook: plan, variables: {talos_fail_on_drift: true}}
      - {name: status, playbook: status}
      - {name: backup, playbook: backup}
      - {name: upgrade, playbook: upgrade}
      - {name: reboot, playbook: reboot, survey: ["{{ ask_nodes }}", "{{ ask_allow }}"]}
      - {name: evacuate, playbook: evacuate, survey: ["{{ ask_nodes }}", "{{ ask_allow }}"]}
      - {name: resume, playbook: resume, survey: ["{{ ask_nodes }}"]}
      - {name: remove, playbook: remove, survey: ["{{ ask_nodes }}", "{{ ask_confirm }}", "{{ ask_allow }}"]}
      - {name: discover, playbook: discover, survey: ["{{ ask_addresses }}"]}
      - {name: rollback, playbook: rollback, survey: ["{{ ask_nodes }}", "{{ ask_allow }}"]}
      - {name: replace disk, playbook: replace_disk, survey: ["{{ ask_nodes }}", "{{ ask_confirm }}"]}
      - {name: shut nodes down, playbook: shutdown, survey: ["{{ ask_nodes }}", "{{ ask_allow }}"]}
      - {name: start nodes up, playbook: startup, survey: ["{{ ask_nodes }}"]}
      - {name: shutdown, playbook: shutdown, survey: ["{{ ask_cluster }}", "{{ ask_allow }}"]}
      - {name: startup, playbook: startup}
      - {name: destroy, playbook: destroy, survey: ["{{ ask_cluster }}"]}
  tasks:
    - name: Find the bundle
      ansible.builtin.assert:
        that: bundle_file is abs and bundle_file is file
        fail_msg: "{{ bundle_file }} is no file. Run this where clusters/ is, or set bundle_file to an absolute path."
        quiet: true
      tags: bundle

    - name: Create the credential type
      awx.awx.credential_type:
        name: Talos secrets bundle
        kind: cloud
        inputs: "{{ credential_type.inputs }}"
        injectors: "{{ credential_type.injectors }}"

    - name: Store the cluster's bundle
      awx.awx.credential:
        name: "{{ cluster }} bundle"
        organization: "{{ organization }}"
        credential_type: Talos secrets bundle
        inputs:
          bundle: "{{ bundle }}"
        update_secrets: false
      no_log: true

    - name: Create the job templates
      awx.awx.job_template:
        name: "{{ cluster }} {{ item.name }}"
        organization: "{{ organization }}"
        project: "{{ project }}"
        inventory: "{{ inventory }}"
        execution_environment: "{{ execution_environment }}"
        playbook: playbooks/{{ item.playbook }}.yml
        credentials: ["{{ cluster }} bundle"]
        extra_vars: "{{ {'talos_backup_dir': backup_dir} | combine(item.variables | default({})) }}"
        survey_enabled: "{{ item.survey is defined }}"
        survey_spec: "{{ {'name': '', 'description': '', 'spec': item.survey} if item.survey is defined else omit }}"
        # A slice sees only a part of the cluster.
        job_slice_count: 1
        allow_simultaneous: false
        forks: 20
        diff_mode: true
      loop: "{{ jobs }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Schedule the nightly jobs
      awx.awx.schedule:
        name: "{{ cluster }} nightly {{ item.job }}"
        unified_job_template: "{{ cluster }} {{ item.job }}"
        rrule: DTSTART:20260101T{{ item.utc }}00Z RRULE:FREQ=DAILY;INTERVAL=1
      loop:
        - {job: backup, utc: "0200"}
        - {job: drift check, utc: "0230"}

    - name: Create the workflow that upgrades after an approved plan
      awx.awx.workflow_job_template:
        name: "{{ cluster }} plan, approve, upgrade"
        organization: "{{ organization }}"
        workflow_nodes:
          - identifier: plan
            unified_job_template: {name: "{{ cluster }} plan", type: job_template}
            related:
              success_nodes: [{identifier: approve}]
          - identifier: approve
            unified_job_template: {name: Approve the plan, type: workflow_approval, timeout: 86400}
            related:
              success_nodes: [{identifier: upgrade}]
          - identifier: upgrade
            unified_job_template: {name: "{{ cluster }} upgrade", type: job_template}
