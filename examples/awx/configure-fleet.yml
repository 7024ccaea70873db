---
# Chains the clusters' upgrades into one workflow. First run configure-awx.yml for each of the clusters.
- name: Create the workflow that upgrades one cluster after the other
  hosts: localhost
  gather_facts: false
  vars_files:
    - jobs.yml
    - survey-choices.yml
  vars:
    # In the order of their upgrades. Each cluster's own inventory has its talos_soak and talos_windows.
    clusters: [staging, prod]
    organization: Default
    workflow: fleet upgrade
    # For unattended upgrades, a time at which the windows open, as in "0100". Empty means that you launch it.
    nightly_utc: ""

    # Nothing below needs editing.
    names: "{{ clusters.split(',') | map('trim') | select if clusters is string else clusters }}"
    # A job that a window or a pause has ended succeeds, and so starts the next. That one then reads the artifact of
    # the cluster in talos_after_cluster, and does not begin.
    nodes: >-
      {% set nodes = [] %}{% for name in names %}{% set _ = nodes.append({
        'identifier': name | string,
        'unified_job_template': {
          'name': name ~ ' upgrade in a fleet', 'type': 'job_template', 'organization': {'name': organization}},
        'extra_data': {} if loop.first else {'talos_after_cluster': loop.previtem | string},
        'related': {'success_nodes': [] if loop.last else [{'identifier': loop.nextitem | string}]},
      }) %}{% endfor %}{{ nodes }}
  tasks:
    - name: Make sure that each cluster is named once
      ansible.builtin.assert:
        that: names | length > 0 and names | unique | length == names | length
        fail_msg: clusters must name each cluster once, in the order of their upgrades.
        quiet: true

    - name: Make sure that the time is one of the day
      ansible.builtin.assert:
        that: nightly_utc is string and nightly_utc is match('(([01][0-9]|2[0-3])[0-5][0-9])?$')
        fail_msg: nightly_utc must be four digits in quotes, as in "0100".
        quiet: true

    - name: Create the workflow
      awx.awx.workflow_job_template:
        name: "{{ workflow }}"
        organization: "{{ organization }}"
        allow_simultaneous: false
        survey_enabled: true
        survey_spec: {name: "", description: "", spec: "{{ fleet_survey | map('extract', questions) }}"}
        # The links of an earlier order would otherwise stay.
        destroy_current_nodes: true
        workflow_nodes: "{{ nodes }}"

    - name: Schedule it
      awx.awx.schedule:
        name: nightly {{ workflow }}
        unified_job_template: "{{ workflow }}"
        rrule: DTSTART:20260101T{{ nightly_utc or '0000' }}00Z RRULE:FREQ=DAILY;INTERVAL=1
        enabled: "{{ nightly_utc is truthy }}"
