---
# `molecule test` builds this project's cluster on simulated machines, in a copy and with no network.
# It needs Linux and the `lab` command; see docs/guides/rehearse.md of bronze.talos.
prerun: false
dependency:
  name: galaxy
  enabled: false
scenario:
  # The machines last for one step, so all the work is in rehearsal.sh.
  test_sequence: [converge]
  converge_sequence: [converge]
