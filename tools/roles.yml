---
# What `make generate` says of each role. `variables` names the groups in plugins/module_utils/_inventory/variables,
# and `options` are the role's own.
machine_config:
  entry_points:
    main: Give a node its Talos config
  description:
    - Installs a node that is in maintenance mode, or changes a running one without a reboot. Run it on each node.
  variables: [ClusterVariables, ProgramVariables, ImageVariables, NodeVariables, StorageVariables, CniVariables, RunVariables]
bootstrap:
  entry_points:
    main: Start a cluster's etcd exactly once
  description:
    - Waits for the API, creates the cluster record and enters the nodes in it. Run it on one host of each cluster.
  variables: [ClusterVariables, ProgramVariables, RunVariables]
cni:
  entry_points:
    main: Bring the CNI in line with the inventory
  description:
    - Waits for the network and for the nodes to be Ready. Run it on one host of each cluster.
  variables: [ClusterVariables, ProgramVariables, CniVariables, RunVariables]
gitops:
  entry_points:
    main: Apply bootstrap/, install Argo CD or Flux, hand the CNI over, and start the sync from Git
  description:
    - Also exports the Applications to the cluster folder. Run it on one host of each cluster.
  variables: [ClusterVariables, ProgramVariables, CniVariables, GitopsVariables, RunVariables]
storage:
  entry_points:
    main: Register the nodes' data disks for Longhorn
  description:
    - Longhorn need not be installed yet. Run it on one host of each cluster.
  variables: [ClusterVariables, ProgramVariables, StorageVariables, RunVariables]
node_evacuate:
  entry_points:
    main: Take a node out of service
    resume: Put a node back into service
  description:
    - Moves Longhorn replicas as needed and drains the node, or undoes both. Run it on each node to act on.
  variables: [ClusterVariables, ProgramVariables, EvacuationVariables, GuardVariables, RunVariables]
  options:
    node_evacuate_purpose:
      description: Whether the node comes back with its data. By default C(reboot).
      type: str
      choices: [reboot, removal]
    node_evacuate_reason:
      description: A label that the record stores and the status shows. It changes no check. By default C(evacuate).
      type: str
    node_evacuate_allow_dead:
      description: Cordon a node that is not Ready, and leave its pods. By default only for a removal.
      type: bool
upgrade:
  entry_points:
    main: Upgrade, reboot or roll back a node safely
  description:
    - Evacuates, drains, upgrades and verifies the node, and waits until it serves again. Run it on each node.
  variables: [ClusterVariables, ProgramVariables, ImageVariables, UpgradeVariables, WindowVariables, EvacuationVariables, GuardVariables, RunVariables]
  options:
    upgrade_purpose:
      description: What the node's maintenance is for. By default C(upgrade).
      type: str
      choices: [upgrade, reboot, rollback, kubelet]
linkerd:
  entry_points:
    main: Prepare a cluster for Linkerd
  description:
    - Keeps its trust anchor and issuer, and gives Argo CD its Applications. Run it on one host of each cluster.
  variables: [ClusterVariables, ProgramVariables, LinkerdVariables, GitopsVariables, RunVariables]
_kubelet_certs:
  summary: Approve the serving certificates of verified kubelets
_run:
  summary: The steps with which playbooks begin and stop
