---
bugfixes:
  - restore - a snapshot that was taken under etcd's ``NOSPACE`` alarm restores to a cluster that takes writes, and
    ``talos_verify`` passes it. A cluster that has the alarm can be restored, and a snapshot that would fill etcd's
    quota is refused before the wipe.
  - site - under Flux, a commit could not remove a value that the collection had applied before Git adopted the
    HelmRelease. The next run gives up the collection's fields, and so removes a value that neither Git nor the
    inventory has. That may restart the release's pods.
