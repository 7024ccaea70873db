---
minor_changes:
  - >-
    Cilium's operator, Envoy and Hubble restart when their settings change. **On an existing cluster, the next
    ``site`` restarts these pods once.** The agents stay, and ``plan`` names the workloads.
  - >-
    Applications carry their values as the text ``helm.values``. The next ``site`` rewrites ours and the exports; commit
    those. Applications with ``valuesObject`` keep working.
  - Manifests in the cluster folder's ``cilium/`` are planned, applied and exported.
  - >-
    Cilium may return to the last version that rolled out. Another step back needs ``downgrade`` in ``talos_allow``.
  - The storage preset ``longhorn-client`` is for nodes without a data disk, and ``plan`` names nodes that need it.
  - "``plan`` warns of ``bpf.masquerade`` with Talos's host DNS, and refuses a Helm that kubernetes.core cannot drive."
  - A node that was out for longer than Longhorn's ``replica-replenishment-wait-interval`` gets a warning.
  - The lab has a Git repository (``--git``) and can run the real Argo CD (``--real-gitops``).
bugfixes:
  - A CNI whose new agents crash no longer counts as rolled out because they made their nodes unready.
  - A null in Cilium's values no longer sends Argo CD into a loop, or gets lost through Git.
  - A corrected spec no longer waits for the retries of the bad one, and ``plan`` reports those and crashing agents.
  - Nothing is taken for a leftover while Argo CD cannot fetch the chart.
  - An ingress without an address no longer fails the hand-over, and gets the endpoint that Argo CD excludes.
  - Cilium is rendered for the kinds that the cluster serves, such as ServiceMonitor and GatewayClass.
  - A Cilium that Helm or Flux has taken over is no longer overwritten.
  - A read that the API server answers with 429 is tried again.
  - No node with a Longhorn disk is taken out while a sharded volume exists. Its data could be lost.
  - >-
    ``defaultSettings.deletingConfirmationFlag`` is refused in ``talos_longhorn_values``. With it, deleting the
    Application deleted every volume.
  - >-
    A Longhorn disk that was dead before a node's maintenance no longer keeps it open. ``dead_disks`` in ``talos_allow`` is the
    consent for one that died during it.
  - Failed replicas and those on dead disks no longer hold up the emptying of a node.
  - Standby volumes and those attached by hand are refused before the cordon, and backups are waited for.
  - A drain policy that a killed run had borrowed is drift, and is given back by runs for other nodes too.
  - "``configure-awx.yml`` finds the bundle under the working directory, or at ``bundle_file``."
