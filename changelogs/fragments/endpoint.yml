breaking_changes:
  - upgrade, rotate - if the endpoint leads to a single control plane, a run that takes it down more than once needs
    ``downtime`` in ``talos_allow``. Add it, or upgrade Talos and Kubernetes in separate runs.
  - shutdown - needs ``downtime`` in ``talos_allow`` to switch off the control plane whose own address is the endpoint, unless
    the whole cluster goes off.
  - status - with ``talos_fail_on_unhealthy``, fails if the endpoint or any API server is down. Run it on a machine that
    reaches both.
minor_changes:
  - plan, site, upgrade, reboot, rotate, remove, restore - announce each outage of the API endpoint that cannot be avoided.
  - status - shows each API server, the endpoint, and the holder of the VIP.
bugfixes:
  - site, upgrade, rotate, remove, evacuate - the control plane that holds Talos's VIP goes last and hands the VIP over first.
    The API endpoint used to be down for up to a minute each time that its API server restarted.
  - site, upgrade - wait for the API server after a change to the scheduler, KubePrism or the config's layout, since Talos
    restarts it for those too.
  - restore - wipes a control plane again if it has rejoined the old etcd while the others were still stopping. The run used
    to wait for it until its deadline.
