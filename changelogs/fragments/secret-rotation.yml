---
bugfixes:
  - >-
    Rotation - With ``talos_kubelet_serving_certs``, ``rotate`` approves each kubelet's new serving certificate as it
    rejoins. ``kubectl logs`` and ``kubectl exec`` used to fail until the rotation had ended.
  - >-
    Rotation - A rotation of ``kubernetes_ca`` is refused while a database on several nodes runs CloudNativePG before
    1.28.3, or 1.29.0. Its pods do not reload the CA, so the rotation stalled in a drain.
  - >-
    Rotation - On Talos 1.14, a rotation of ``etcd_ca`` timed out in its last check, because etcd serves only gRPC on
    port 2379 there. Run ``rotate`` again to finish such a rotation.
  - >-
    Rotation - A checkout that did not begin an unfinished rotation names that rotation, and no longer blames a patch.
  - >-
    Rotation - A rotation no longer loses the new bundle when Git reverts or deletes files, during the run or after it.
  - >-
    Rotation - What a rotation left in one folder no longer overwrites a newer bundle after it was finished in another.
  - >-
    Rotation - A resumed rotation refuses an inventory that lacks a member, which it would lock out.
minor_changes:
  - >-
    Rotation - In a rotation, nodes reboot in waves of up to ``talos_max_unavailable`` workers, and etcd's leader is the
    last control plane.
  - >-
    Rotation - The playbook ``rotate`` replaces the secrets in ``talos_rotate`` on a running cluster.
  - >-
    Rotation - With ``lost_bundle`` in ``talos_allow``, ``rotate`` finishes or abandons a rotation of which only one
    bundle is left.
breaking_changes:
  - >-
    Rotation - The playbook ``rotate`` refuses if a recipient of the SOPS bundle is missing from ``.sops.yaml``. Add the
    recipient there, or remove it from the file with ``sops updatekeys``.
security_fixes:
  - >-
    Rotation - A rotation of ``talos_ca`` restarts apid, which ends connections that were opened with an old
    certificate.
  - >-
    Rotation - The playbook ``rotate`` no longer succeeds after only finishing an earlier rotation when it was asked for
    another.
