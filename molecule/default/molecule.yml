---
# Three control planes and three workers, with the hand-over to Argo CD and Longhorn disks.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    LAB_OPTIONS: --controlplanes 3 --workers 3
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
