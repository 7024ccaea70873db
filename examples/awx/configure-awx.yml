---
# Sets AWX up for one cluster. The awx.awx modules read CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN.
# Run it again after a rotation: every run stores the secrets anew.
- name: Create the credentials, job templates, schedules and workflow of one cluster
  hosts: localhost
  gather_facts: false
  vars_files:
    - jobs.yml
    - survey-choices.yml
  vars:
    cluster: prod
    organization: Default
    # These three must exist: your Git project, the cluster's whole inventory, and the image built from this folder.
    project: clusters
    inventory: "{{ cluster }}"
    execution_environment: bronze-talos
    # Volumes that are mounted into the jobs. Anything else vanishes with them.
    backup_dir: /backups/{{ cluster }}
    credentials_dir: /credentials
    # Absolute paths of private keys, if you use them: for files under SOPS, and for encrypted snapshots.
    sops_key_file: ""
    snapshot_key_file: ""
    # The names of your own credentials that jobs need too, such as a Vault password or a cloud's KMS login.
    other_credentials: []
    # Under the working directory, where the playbooks write them. A relative path would be sought beside this file.
    cluster_dir: "{{ ('clusters/' ~ cluster) | realpath }}"
    bundle_file: "{{ cluster_dir }}/secrets.yaml"
    trust_anchor_file: "{{ cluster_dir }}/linkerd-trust-anchor.pem"

    # Nothing below needs editing. Jobs read a bundle under SOPS from the project, so that one needs no credential.
    has_sops_bundle: "{{ (cluster_dir ~ '/secrets.sops.yaml') is file }}"
    stores_bundle: "{{ bundle_file is file and not (has_sops_bundle and sops_key_file is truthy) }}"
    secrets:
      - {name: "{{ cluster }} bundle", type: Talos secrets bundle, file: "{{ bundle_file if stores_bundle else '' }}"}
      - {name: "{{ cluster }} SOPS key", type: SOPS age key, file: "{{ sops_key_file }}"}
      - {name: "{{ cluster }} snapshot key", type: Talos snapshot key, file: "{{ snapshot_key_file }}"}
      - name: "{{ cluster }} trust anchor"
        type: Linkerd trust anchor
        file: "{{ trust_anchor_file if trust_anchor_file is file else '' }}"
    stored: "{{ secrets | selectattr('file') }}"
    usual_credentials: "{{ stored | rejectattr('type', '==', 'Talos snapshot key') | map(attribute='name') }}"
    snapshot_credentials: "{{ stored | map(attribute='name') }}"
    credential_types: "{{ lookup('file', 'credential-types.yml') | from_yaml }}"
  tasks:
    - name: Find the bundle
      ansible.builtin.assert:
        that: bundle_file is abs and (bundle_file is file or has_sops_bundle)
        fail_msg: "{{ bundle_file }} is no file. Run this where clusters/ is, or set bundle_file to an absolute path."
        quiet: true
      tags: bundle

    - name: Make sure that jobs can open a bundle under SOPS
      ansible.builtin.assert:
        that: bundle_file is file or sops_key_file is truthy or other_credentials is truthy
        fail_msg: Jobs need a key for secrets.sops.yaml. Set sops_key_file, or name a credential in other_credentials.
        quiet: true
      tags: bundle

    - name: Find the keys
      ansible.builtin.assert:
        that: item is abs and item is file
        fail_msg: "{{ item }} is not the absolute path of a file."
        quiet: true
      loop: "{{ [sops_key_file, snapshot_key_file] | select }}"

    - name: Create the credential types
      awx.awx.credential_type:
        name: "{{ item }}"
        kind: cloud
        inputs: "{{ credential_types[item].inputs }}"
        injectors: "{{ credential_types[item].injectors }}"
      loop: "{{ stored | map(attribute='type') }}"

    - name: Store the secrets
      awx.awx.credential:
        name: "{{ item.name }}"
        organization: "{{ organization }}"
        credential_type: "{{ item.type }}"
        inputs: "{{ {credential_types[item.type].inputs.required[0]: lookup('file', item.file, rstrip=false)} }}"
        # AWX never shows a stored secret, so the module cannot tell whether it differs.
        update_secrets: true
      loop: "{{ stored }}"
      no_log: true

    - name: Create the job templates
      vars:
        credentials: "{{ snapshot_credentials if item.reads_snapshots | default(false) else usual_credentials }}"
        folders: {talos_backup_dir: "{{ backup_dir }}", talos_credentials_dir: "{{ credentials_dir }}"}
        survey: {name: "", description: "", spec: "{{ item.survey | default([]) | map('extract', questions) }}"}
      awx.awx.job_template:
        name: "{{ cluster }} {{ item.name }}"
        organization: "{{ organization }}"
        project: "{{ project }}"
        inventory: "{{ inventory }}"
        execution_environment: "{{ execution_environment }}"
        playbook: playbooks/{{ item.playbook }}.yml
        credentials: "{{ item.credentials | default(credentials) + other_credentials }}"
        extra_vars: "{{ folders | combine(item.variables | default({})) }}"
        survey_enabled: "{{ item.survey is defined }}"
        survey_spec: "{{ survey if item.survey is defined else omit }}"
        # They stand for --limit, --check and -v. discover runs on localhost, which a limit would leave out.
        ask_limit_on_launch: "{{ item.playbook != 'discover' }}"
        ask_job_type_on_launch: true
        ask_verbosity_on_launch: true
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
        # The plan that is approved and the upgrade get the same answers and the same limit.
        ask_limit_on_launch: true
        survey_enabled: true
        survey_spec: {name: "", description: "", spec: "{{ upgrade_survey | map('extract', questions) }}"}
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
