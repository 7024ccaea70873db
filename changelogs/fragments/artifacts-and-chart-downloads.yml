---
minor_changes:
  - >-
    Downloads - The playbook ``artifacts`` lists the images, charts and clients that a site without internet must
    mirror, and each schematic's ISO and PXE address. ``talos_architecture`` chooses the media.
  - >-
    Downloads - A chart version without a built-in pin no longer needs its digest. It is checked against the
    repository's index, and the cluster record keeps the digest.
  - >-
    Downloads - Forks share one download of a chart, and a run with a read-only home keeps its charts in Ansible's
    temporary folder.
bugfixes:
  - >-
    Downloads - A Python without CAs of its own, such as python.org's for macOS, uses those in ``/etc/ssl/cert.pem`` for
    downloads.
  - >-
    Downloads - A chart is found in a repository whose index writes versions with a ``v``, as Rook's does.
