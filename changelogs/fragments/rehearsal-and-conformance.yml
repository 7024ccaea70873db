---
minor_changes:
  - >-
    The lab - ``molecule/shared/verify.yml`` checks Cilium's HelmRelease on a cluster with Flux.
  - >-
    The lab - A checkout has ``make conformance``, which takes blank machines or the lab through the life of a cluster,
    and reports how long the Kubernetes API was unavailable in each step. See ``docs/guides/conformance.md``.
  - >-
    The lab - The lab has a Git repository (``--git``) and can run the real Argo CD (``--real-gitops``).
  - >-
    The lab - ``lab rehearse DIR -- COMMAND`` runs a command on a copy of your project, against simulated machines that
    have the addresses, disks and links of its inventory, in a network namespace that has only loopback.
  - >-
    The lab - The lab installs with pip from a checkout or a Git URL, as ``bronze-talos-lab``, and ``lab setup``
    installs its programs.
  - >-
    The lab - The lab restarts its real API server and etcd with the CAs, signing keys and encryption providers of the
    config.
breaking_changes:
  - >-
    The lab - The lab has no command ``lab talosctl`` and no folder ``lab/bin`` any more, since playbooks download the
    right client from the lab. Delete the command from your scripts. To call simulated machines by hand, use any
    talosctl.
