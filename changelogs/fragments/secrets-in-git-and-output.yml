---
security_fixes:
  - >-
    Secrets - A value from Vault or SOPS is also masked where a variable's template makes it the key of a mapping.
  - >-
    Secrets - Git ignores each plain secret file before it is written. The next run adds the rules for existing files,
    and warns of one that Git tracks. Commit the new ``.gitignore`` files, and copy an ignored patch to every checkout
    or encrypt it.
  - >-
    Secrets - Plans and messages hide values from Ansible Vault as they do those from SOPS, also when a variable or a
    template brings them in, and after their patch is deleted.
bugfixes:
  - >-
    Secrets - A SOPS file that was saved as UTF-16 is recognised as encrypted by ``validate`` too.
  - >-
    Secrets - The playbook ``credentials`` refuses a stale secrets bundle, whose certificates the cluster would not
    accept.
minor_changes:
  - >-
    Secrets - ``secrets.sops.yaml`` and patches that SOPS has encrypted are decrypted in memory.
    ``talos_encrypt_secrets: sops`` creates the bundle that way.
breaking_changes:
  - >-
    Secrets - If ``secrets.yaml`` and ``secrets.sops.yaml`` both exist and hold different secrets, every playbook
    refuses. Move the outdated one out of the cluster folder.
  - >-
    Secrets - A secrets bundle that is older than the cluster's can no longer write. After a rotation, give the new
    bundle to every checkout, AWX credential and UPS host. Run ``site`` once, so that the cluster stores the bundle's
    fingerprint.
  - >-
    Secrets - Git now ignores all of ``bundles/``, also encrypted copies. Back it up with the cluster folder, or use
    ``git add --force``.
