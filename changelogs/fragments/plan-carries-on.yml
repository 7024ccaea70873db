---
minor_changes:
  - >-
    Plans - The file ``out/plan.json`` has ``result``, ``time`` and ``error``. ``talos_fail_on_unhealthy`` makes
    ``status`` fail.
  - >-
    Plans - For machines that are to be installed, ``plan`` prints the disks that are erased, and their configs only
    with ``--diff``. ``out/plan.md`` and ``out/plan.json`` still have both.
  - >-
    Plans - ``plan``, ``validate``, ``render``, ``artifacts``, ``backup``, ``secrets`` and ``credentials`` finish all
    other clusters before they fail for one. The artifacts of ``plan`` and ``backup`` name the failures in ``errors``.
  - >-
    Plans - ``plan`` counts a node that is out of service, an etcd alarm and a taint that keeps Longhorn away as
    differences, and warns of changes that a running node only stores.
  - >-
    Plans - ``remove --check`` and ``restore --check`` say what they would move, wipe and restore.
  - >-
    Plans - ``plan`` and ``site`` name the disk that each install erases, with its size, serial number and content.
breaking_changes:
  - >-
    Plans - ``plan`` goes on past a machine that is off, hangs, was wiped or is not trusted. It names the host in
    ``not_compared``, and reports ``drift``. Such a run now fails only with ``talos_fail_on_drift``; set that if you
    relied on the failure.
bugfixes:
  - >-
    Plans - While the API is down, ``plan`` says that it is incomplete, and no longer that the cluster differs. Its
    ``result`` is still ``drift``.
  - >-
    Plans - A dead worker of a running cluster that had no record yet no longer passes ``talos_fail_on_drift``.
