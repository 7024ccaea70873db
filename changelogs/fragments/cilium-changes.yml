---
breaking_changes:
  - >-
    Cilium - Cilium's operator, Envoy and Hubble restart when their settings change. **On an existing cluster, the next
    ``site`` restarts these pods once.** The agents stay, and ``plan`` names the workloads.
minor_changes:
  - >-
    Cilium - Manifests in the cluster folder's ``cilium/`` are planned, applied and exported.
  - >-
    Cilium - Cilium may return to the last version that rolled out. Another step back needs ``downgrade`` in
    ``talos_allow``.
  - >-
    Cilium - ``plan`` warns of ``bpf.masquerade`` with Talos's host DNS, and refuses a Helm that kubernetes.core cannot
    drive.
  - >-
    Cilium - ``talos_cilium_values`` may set every key of the chart, such as ``k8sServiceHost``, the agent's
    capabilities or, for a new cluster, ``ipam.mode``. Only a value with which Cilium cannot work is refused.
  - >-
    Cilium - When Cilium moves to a later minor version, ``upgradeCompatibility`` defaults to the first version that the
    cluster is known to have run. For an existing cluster that is the one that it runs now, so no pod restarts.
  - >-
    Cilium - ``talos_confirm_cni`` takes the running Cilium of an unmanaged cluster under the preset.
bugfixes:
  - >-
    Cilium - A CNI whose new agents crash no longer counts as rolled out because they made their nodes unready.
  - >-
    Cilium - A null in Cilium's values no longer sends Argo CD into a loop, or gets lost through Git.
  - >-
    Cilium - Cilium is rendered for the kinds that the cluster serves, such as ServiceMonitor and GatewayClass.
  - >-
    Cilium - A Cilium that Helm or Flux has taken over is no longer overwritten.
  - >-
    Cilium - If Cilium's DaemonSet was deleted and ``talos_cilium_version`` is unset, it comes back in the version that
    ran.
