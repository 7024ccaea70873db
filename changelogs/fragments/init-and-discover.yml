---
breaking_changes:
  - >-
    Projects - Every playbook that changes clusters refuses ``--skip-tags always``. To skip tasks of your own, give them
    another tag.
  - >-
    Projects - If your playbook imports ``site`` and your own tasks have a tag with the name of one of its stages, such
    as ``config`` or ``storage``, ``--tags`` and ``--skip-tags`` now apply to that stage too. Rename your tag to keep
    them apart.
  - >-
    Projects - A playbook fails if ``--tags`` selects none of its tasks, where it used to do nothing. Only ``site`` has
    tags, so leave the option out for the others.
minor_changes:
  - >-
    Projects - The new playbook ``init`` writes a project that runs as ``ansible-playbook site.yml``. ``discover``,
    ``adopt`` and the imports add the project files that are missing, and replace an ``inventory.yml`` of ``init`` or
    ``discover`` that was not edited.
  - >-
    Projects - The draft of ``discover`` has each machine's prefix length, gateway and name servers, and
    ``static_addresses`` turns them into a static address.
  - >-
    Projects - With ``talos_machine_uuid`` and ``talos_machine_mac``, which ``discover`` drafts, no other machine at a
    host's address gets its config.
  - >-
    Projects - The stages of ``site`` have the tags ``config``, ``bootstrap``, ``cni``, ``labels``, ``certificates``,
    ``gitops``, ``storage`` and ``linkerd``. Its checks and the cluster lock have ``always``, so ``--skip-tags always``
    is refused.
