---
breaking_changes:
  - The GitOps export refuses passwords, tokens and values from Ansible Vault or SOPS, which it wrote in plain text.
    Create a Secret in the cluster and name it in the Helm values, or move a value that is no secret out of the encrypted
    file. If ``gitops/`` was pushed with a secret in it, replace that secret.
  - A path variable such as ``talos_backup_dir`` refuses a URL or a remote location. ``s3://bucket/etcd`` made a local
    folder named ``s3:``. Set a local or mounted path, and move the snapshots there.
security_fixes:
  - Git ignores each plain secret file before it is written. The next run adds the rules for existing files, and warns
    of one that Git tracks. Commit the new ``.gitignore`` files, and copy an ignored patch to every checkout or encrypt it.
  - Plans and messages hide values from Ansible Vault as they do those from SOPS, also when a variable or a template
    brings them in, and after their patch is deleted.
  - When the contract is raised, the new form of a patch that Git ignores is ignored too.
