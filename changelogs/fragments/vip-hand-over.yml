---
breaking_changes:
  - >-
    API endpoint - If the endpoint leads to a single control plane, an upgrade or a rotation that takes it down more
    than once needs ``downtime`` in ``talos_allow``. Add it, or upgrade Talos and Kubernetes in separate runs.
minor_changes:
  - >-
    API endpoint - ``plan``, ``site``, ``upgrade``, ``reboot``, ``rotate``, ``remove`` and ``restore`` announce each
    outage of the API endpoint that cannot be avoided.
bugfixes:
  - >-
    API endpoint - The control plane that holds Talos's VIP goes last and hands the VIP over first. The API endpoint
    used to be down for up to a minute each time that its API server restarted.
  - >-
    API endpoint - ``site`` and ``upgrade`` wait for the API server after a change to the scheduler, KubePrism or the
    config's layout, since Talos restarts it for those too.
  - >-
    API endpoint - A new ``talos_endpoint`` that would make the pods' tokens invalid is refused. ``endpoint`` in
    ``talos_allow`` is the consent.
  - >-
    API endpoint - An API server on another port than 6443 is found.
  - >-
    API endpoint - A control plane's removal ends only once its place in the VIP's election has expired. A hand-over in
    the following minute could take the endpoint down.
  - >-
    API endpoint - A new ``talos_endpoint`` must answer as the cluster.
  - >-
    API endpoint - A run that has fallen back to one control plane's API server returns to the endpoint when that server
    loses its etcd member. Removing the VIP's holder could stall until its API server had stopped.
