---
minor_changes:
  - >-
    GitOps - Applications carry their values as the text ``helm.values``. The next ``site`` rewrites ours and the
    exports; commit those. Applications with ``valuesObject`` keep working.
  - >-
    GitOps - ``talos_gitops: flux`` installs Flux, hands Cilium over to it, and exports HelmReleases.
  - >-
    GitOps - The next ``site`` updates the admission guard, so that it allows a takeover.
bugfixes:
  - >-
    GitOps - A corrected spec no longer waits for the retries of the bad one, and ``plan`` reports those and crashing
    agents.
  - >-
    GitOps - Nothing is taken for a leftover while Argo CD cannot fetch the chart.
  - >-
    GitOps - An ingress without an address no longer fails the hand-over, and gets the endpoint that Argo CD excludes.
  - >-
    GitOps - Under Flux, a commit could not remove a value that the collection had applied before Git adopted the
    HelmRelease. The next run gives up the collection's fields, and so removes a value that neither Git nor the
    inventory has. That may restart the release's pods.
breaking_changes:
  - >-
    GitOps - The GitOps export refuses passwords, tokens and values from Ansible Vault or SOPS, which it wrote in plain
    text. Create a Secret in the cluster and name it in the Helm values, or move a value that is no secret out of the
    encrypted file. If ``gitops/`` was pushed with a secret in it, replace that secret.
