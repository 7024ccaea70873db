---
breaking_changes:
  - If your playbook imports ``site`` and your own tasks have a tag with the name of one of its stages, such as ``config``
    or ``storage``, ``--tags`` and ``--skip-tags`` now apply to that stage too. Rename your tag to keep them apart.
minor_changes:
  - The new playbook ``init`` writes a project that runs as ``ansible-playbook site.yml``. ``discover``, ``adopt`` and the
    imports add the project files that are missing, and replace an ``inventory.yml`` of ``init`` or ``discover`` that was
    not edited.
  - The draft of ``discover`` has each machine's prefix length, gateway and name servers, and ``static_addresses`` turns
    them into a static address.
  - With ``talos_machine_uuid`` and ``talos_machine_mac``, which ``discover`` drafts, no other machine at a host's address
    gets its config.
  - The stages of ``site`` have the tags ``config``, ``bootstrap``, ``cni``, ``labels``, ``certificates``, ``gitops``,
    ``storage`` and ``linkerd``. Its checks and the cluster lock have ``always``, so ``--skip-tags always`` is refused.
  - Messages name commands that can be pasted, with the run's own inventory, limit and Vault options.
