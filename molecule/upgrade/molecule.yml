---
# A cluster that is built on one Talos version, and upgraded to the next.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    LAB_OPTIONS: --controlplanes 3 --workers 1 --no-storage
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/site/inventory.yml
        - --extra-vars=talos_cluster_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/site/clusters/lab
        - --extra-vars=talos_gitops=none
  playbooks:
    create: ../shared/create.yml
    converge: converge.yml
    verify: ../shared/verify.yml
    cleanup: ../shared/audit.yml
    destroy: ../shared/destroy.yml
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, cleanup, destroy]
