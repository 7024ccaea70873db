---
bugfixes:
  - >-
    Limits - A file that is too large is refused before it is read. Nested or recursive YAML aliases and very deep
    nesting are refused in manifests, SOPS files, the secrets bundle and variables too, where they hung or crashed the
    run. A device, or a pipe without a writer, in place of a file no longer hangs it. See ``docs/reference/limits.md``.
  - >-
    Cilium - A folder in ``cilium/`` that cannot be listed is refused. It counted as empty, so ``site`` deleted its objects.
breaking_changes:
  - >-
    Limits - A manifest in ``cilium/`` may have at most 16 MiB, like a patch. Split a larger one into several files.
  - >-
    Limits - A cluster may have at most 5,000 hosts in the inventory, as Kubernetes supports no more nodes. Move further
    hosts to another cluster, or delete them from the inventory and then run ``remove`` with their names.
