---
breaking_changes:
  - >-
    ``plan`` goes on past a machine that is off, hangs, was wiped or is not trusted. It names the host in ``not_compared``, and
    reports ``drift``. Such a run now fails only with ``talos_fail_on_drift``; set that if you relied on the failure.
minor_changes:
  - >-
    ``plan``, ``validate``, ``render``, ``artifacts``, ``backup``, ``secrets`` and ``credentials`` finish all other clusters before
    they fail for one. The artifacts of ``plan`` and ``backup`` name the failures in ``errors``.
bugfixes:
  - While the API is down, ``plan`` says that it is incomplete, and no longer that the cluster differs. Its ``result`` is still ``drift``.
  - With a stale secrets bundle, ``backup`` names the bundle, and no longer blames etcd.
  - A drift check that fails, for drift or for an error, now leaves its AWX artifact.
  - A dead worker of a running cluster that had no record yet no longer passes ``talos_fail_on_drift``.
