---
# The whole life of a cluster, on blank machines or on the lab. Run it with `make conformance`.
# This file is not named molecule.yml, so that `molecule test --all` does not find it.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
  playbooks:
    create: create.yml
    prepare: prepare.yml
    converge: converge.yml
    verify: verify.yml
    destroy: destroy.yml
scenario:
  name: conformance
  test_sequence: [create, prepare, converge, verify, destroy]
