---
breaking_changes:
  - If ``secrets.yaml`` and ``secrets.sops.yaml`` both exist and hold different secrets, every playbook refuses. Move the
    outdated one out of the cluster folder.
  - A secrets bundle that is older than the cluster's can no longer write. After a rotation, give the new bundle to every
    checkout, AWX credential and UPS host. Run ``site`` once, so that the cluster stores the bundle's fingerprint.
  - Git now ignores all of ``bundles/``, also encrypted copies. Back it up with the cluster folder, or use ``git add --force``.
  - The playbook ``rotate`` refuses if a recipient of the SOPS bundle is missing from ``.sops.yaml``. Add the recipient
    there, or remove it from the file with ``sops updatekeys``.
minor_changes:
  - With ``lost_bundle`` in ``talos_allow``, ``rotate`` finishes or abandons a rotation of which only one bundle is left.
security_fixes:
  - A rotation of ``talos_ca`` restarts apid, which ends connections that were opened with an old certificate.
  - The playbook ``rotate`` no longer succeeds after only finishing an earlier rotation when it was asked for another.
bugfixes:
  - A rotation no longer loses the new bundle when Git reverts or deletes files, during the run or after it.
  - What a rotation left in one folder no longer overwrites a newer bundle after it was finished in another.
  - A resumed rotation refuses an inventory that lacks a member, which it would lock out.
  - The playbook ``credentials`` refuses a stale secrets bundle, whose certificates the cluster would not accept.
