---
minor_changes:
  - >-
    AWX - In ``examples/awx``, the surveys offer every override and ask for every consent, and the templates prompt for
    a limit and for check mode. There are templates for ``restore``, ``credentials``, ``validate``, a health check and
    the check of a snapshot. The image has sops, and there are credentials for a SOPS key, a snapshot key and Linkerd's
    trust anchor. To get these, rebuild the image, copy ``playbooks/`` again and run ``configure-awx.yml``.
  - >-
    AWX - The AWX example has ``configure-fleet.yml``, which creates a workflow with an upgrade job for each cluster.
bugfixes:
  - >-
    AWX - Running ``configure-awx.yml`` again after a rotation stores the new secrets bundle. It kept the old one.
  - >-
    AWX - The AWX image selects the callback ``bronze.talos.progress``. If you set ``ANSIBLE_STDOUT_CALLBACK`` in AWX's
    global environment as the manual advised, remove it, because it breaks jobs whose image lacks the collection.
  - >-
    AWX - ``configure-awx.yml`` finds the bundle under the working directory, or at ``bundle_file``.
  - >-
    AWX - A drift check that fails, for drift or for an error, now leaves its AWX artifact.
