---
minor_changes:
  - >-
    Output - With the ``progress`` callback, the last line of ``destroy``, ``restore``, ``shutdown``, ``startup``,
    ``rotate`` and ``defrag`` names every node that the run changed. Their modules return these as ``changed_hosts``.
  - >-
    Backup and restore - The plan of ``restore`` names the disk that each new control plane erases.
