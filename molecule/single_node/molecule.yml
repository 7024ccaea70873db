---
# One machine that is the whole cluster, with the hand-over to Flux.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    LAB_OPTIONS: --controlplanes 1 --workers 0 --gitops flux
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/site/inventory.yml
        - --extra-vars=talos_cluster_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/site/clusters/lab
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/site.yml
    verify: ../shared/verify.yml
    cleanup: ../shared/audit.yml
    destroy: ../shared/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, cleanup, destroy]
