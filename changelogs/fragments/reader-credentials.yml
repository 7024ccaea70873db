---
breaking_changes:
  - >-
    Credentials - The playbook ``credentials`` and the module ``talos_credentials`` give a reader only a kubeconfig, and
    delete an earlier talosconfig in that user's folder. If a reader needs the Talos API, for example to run ``status``
    without the bundle, set ``talos_credentials_talosconfig=true``. Talosconfigs that were handed out keep working until
    they expire.
security_fixes:
  - >-
    Credentials - A reader's talosconfig can read the bootstrap token and the inline manifests, with any Secrets in
    them, so it is no longer issued by default. If you gave one to someone who must not have those, rotate ``talos_ca``
    and ``tokens``, and replace the Secrets.
minor_changes:
  - >-
    Credentials - Readers may get the cluster's Lease and those of the controller manager and the scheduler. Run
    ``credentials`` once, so that a reader's ``status`` can show who is at work.
