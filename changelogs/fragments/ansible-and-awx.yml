---
minor_changes:
  - An inventory file that Ansible does not parse because of its extension, such as ``inventory.YML``, is named as the cause.
    A run also warns of files in ``group_vars`` and ``host_vars`` that set the collection's variables and that Ansible
    leaves unread.
  - "``molecule/shared/verify.yml`` checks Cilium's HelmRelease on a cluster with Flux."
bugfixes:
  - On an ansible-core older than 2.19, playbooks, modules, filters and the callback say which version they need, instead of
    crashing.
  - The report of a bug names the collection's line that failed. ``-vvv`` and ``ANSIBLE_DISPLAY_TRACEBACK=error`` show its
    traceback, with secrets masked.
