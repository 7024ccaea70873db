---
# The job templates that configure-awx.yml creates, and the questions of their surveys.
# There is none for rotate, because a job cannot keep the new secrets bundle.
jobs:
  - {name: site, playbook: site, survey: "{{ change_survey }}"}
  - {name: plan, playbook: plan, survey: "{{ change_survey }}"}
  - {name: drift check, playbook: plan, variables: {talos_fail_on_drift: true}}
  - {name: validate, playbook: validate, credentials: []}
  - {name: artifacts, playbook: artifacts}
  - {name: status, playbook: status}
  - {name: health check, playbook: status, variables: {talos_fail_on_unhealthy: true}}
  - {name: diagnose, playbook: diagnose, survey: [support_file]}
  - {name: versions, playbook: versions}
  - {name: backup, playbook: backup}
  - {name: verify backup, playbook: backup, survey: [verify], reads_snapshots: true}
  - {name: restore, playbook: restore, survey: [snapshot, cluster_and_hosts, bootstrap_host, allow], reads_snapshots: true}
  - {name: defrag, playbook: defrag, survey: [allow]}
  - {name: upgrade, playbook: upgrade, survey: "{{ upgrade_survey }}"}
  - name: upgrade in a fleet
    playbook: upgrade
    survey: "{{ fleet_survey + ['after_cluster'] }}"
    variables: {talos_clusters: "{{ cluster }}", talos_soak_last: true}
  - {name: pause, playbook: pause}
  - {name: lift pause, playbook: pause, variables: {talos_paused: false}}
  - {name: reboot, playbook: reboot, survey: [nodes, allow, window]}
  - {name: rollback, playbook: rollback, survey: [nodes, allow, window]}
  - {name: evacuate, playbook: evacuate, survey: [nodes, allow]}
  - {name: resume, playbook: resume, survey: [nodes, allow]}
  - {name: remove, playbook: remove, survey: [nodes, hosts_again, allow]}
  - {name: reinstall, playbook: reinstall, survey: [nodes, hosts_again, allow]}
  - {name: replace disk, playbook: replace_disk, survey: [nodes, hosts_again, allow]}
  - {name: shut nodes down, playbook: shutdown, survey: [nodes, allow]}
  - {name: start nodes up, playbook: startup, survey: [nodes, allow]}
  - {name: shutdown, playbook: shutdown, survey: [cluster, allow]}
  - {name: startup, playbook: startup, survey: [allow]}
  - {name: destroy, playbook: destroy, survey: [cluster_and_hosts, allow]}
  - {name: discover, playbook: discover, survey: [addresses], credentials: []}
  - {name: credentials, playbook: credentials, survey: [user, role, lifetime]}

# A plan refuses what the change itself would refuse, so it takes the same consent.
change_survey: [some_nodes, allow, consent, cni, kube_proxy, contract]
upgrade_survey: "{{ change_survey + ['window'] }}"
# The workflow of configure-fleet.yml asks these once, for all clusters.
fleet_survey: [allow, window]

questions:
  nodes:
    question_name: Hosts, with commas between them
    variable: talos_nodes
    type: text
    required: true
  some_nodes:
    question_name: Only these hosts, with commas between them
    variable: talos_nodes
    type: text
    required: false
  hosts_again:
    question_name: The same hosts again, to confirm that their data goes
    variable: talos_confirm
    type: text
    required: true
  cluster:
    question_name: The cluster's name, to confirm that this is for all of it
    variable: talos_confirm
    type: text
    required: true
  cluster_and_hosts:
    question_name: The cluster's name, to confirm that its data goes
    question_description: Add any hosts that are gone for good, with commas between them.
    variable: talos_confirm
    type: text
    required: true
  consent:
    question_name: Hosts or the cluster to confirm, if a refusal has asked for it
    variable: talos_confirm
    type: text
    required: false
  allow:
    question_name: Guards to override
    question_description: A choice here replaces the inventory's talos_allow, so choose its values too.
    variable: talos_allow
    type: multiselect
    choices: "{{ survey_choices.talos_allow }}"
    required: false
  cni:
    question_name: The CNI preset that may take the running CNI over
    variable: talos_confirm_cni
    type: multiplechoice
    choices: "{{ survey_choices.talos_confirm_cni }}"
    required: false
  kube_proxy:
    question_name: The kube-proxy mode that the cluster may switch to
    variable: talos_confirm_kube_proxy
    type: multiplechoice
    choices: "{{ survey_choices.talos_confirm_kube_proxy }}"
    required: false
  contract:
    question_name: The config contract that the cluster may move to, such as v1.14
    variable: talos_confirm_contract
    type: text
    required: false
  window:
    question_name: The time after which no further node begins, such as 2030-01-31T05:30+01:00
    variable: talos_window_end
    type: text
    required: false
  after_cluster:
    question_name: The cluster of the workflow's previous job, which the workflow fills in
    variable: talos_after_cluster
    type: text
    required: false
  support_file:
    question_name: A file on a mounted volume, to get an archive for a bug report
    variable: talos_support_file
    type: text
    required: false
  verify:
    question_name: The snapshot file to check, or latest
    variable: talos_verify
    type: text
    default: latest
    required: true
  snapshot:
    question_name: The snapshot file to restore, or latest
    variable: talos_snapshot
    type: text
    required: true
  bootstrap_host:
    question_name: The control plane that starts etcd, if the usual one is gone
    variable: talos_bootstrap_host
    type: text
    required: false
  addresses:
    question_name: Addresses or subnets, with commas between them
    variable: talos_addresses
    type: text
    required: true
  user:
    question_name: Whom the credentials are for
    variable: talos_credentials_user
    type: text
    required: true
  role:
    question_name: Their role
    variable: talos_credentials_role
    type: multiplechoice
    choices: "{{ survey_choices.talos_credentials_role }}"
    required: true
  lifetime:
    question_name: How long they last, such as 8h or 90d
    variable: talos_credentials_lifetime
    type: text
    required: false
