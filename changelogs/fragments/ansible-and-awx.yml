---
minor_changes:
  - An inventory file that Ansible does not parse because of its extension, such as ``inventory.YML``, is named as the cause.
    A run also warns of files in ``group_vars`` and ``host_vars`` that set the collection's variables and that Ansible
    leaves unread.
  - "``molecule/shared/verify.yml`` checks Cilium's HelmRelease on a cluster with Flux."
  - In ``examples/awx``, the surveys offer every override and ask for every consent, and the templates prompt for a limit and
    for check mode. There are templates for ``restore``, ``credentials``, ``validate``, a health check and the check of a
    snapshot. The image has sops, and there are credentials for a SOPS key, a snapshot key and Linkerd's trust anchor. To get
    these, rebuild the image, copy ``playbooks/`` again and run ``configure-awx.yml``.
bugfixes:
  - Running ``configure-awx.yml`` again after a rotation stores the new secrets bundle. It kept the old one.
  - The AWX image selects the callback ``bronze.talos.progress``. If you set ``ANSIBLE_STDOUT_CALLBACK`` in AWX's global
    environment as the manual advised, remove it, because it breaks jobs whose image lacks the collection.
  - On an ansible-core older than 2.19, playbooks, modules, filters and the callback say which version they need, instead of
    crashing.
  - The report of a bug names the collection's line that failed. ``-vvv`` and ``ANSIBLE_DISPLAY_TRACEBACK=error`` show its
    traceback, with secrets masked.
