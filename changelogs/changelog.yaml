---
ancestor: null
releases:
  0.1.0:
    changes:
      release_summary: The first release.
    release_date: '2026-12-25'
  0.2.0:
    changes:
      breaking_changes:
        - API endpoint - If the endpoint leads to a single control plane, an upgrade
          or a rotation that takes it down more than once needs ``downtime`` in ``talos_allow``.
          Add it, or upgrade Talos and Kubernetes in separate runs.
        - Backup and restore - ``restore`` fails at its end while a Longhorn volume
          has no replica on a node that answers. Bring the node up, or add its name
          to ``talos_confirm`` if it is gone for good, and run ``restore`` again.
        - Backup and restore - ``restore`` refuses when wiping a control plane would
          destroy a local volume, a pod's ``hostPath`` or other data under ``/var``,
          or when a member's database file cannot be copied first. Save what it names,
          then add ``local_data`` to ``talos_allow``.
        - Cilium - Cilium's operator, Envoy and Hubble restart when their settings
          change. **On an existing cluster, the next ``site`` restarts these pods
          once.** The agents stay, and ``plan`` names the workloads.
        - Controller - The Ansible controller needs the Python packages PyNaCl, python-socks,
          cronsim, tzdata and prometheus-client. Install ``requirements.txt`` again,
          or rebuild your execution environment.
        - Controller - The collection needs ``kubernetes.core`` 6.4.0 or later.
        - Credentials - The playbook ``credentials`` and the module ``talos_credentials``
          give a reader only a kubeconfig, and delete an earlier talosconfig in that
          user's folder. If a reader needs the Talos API, for example to run ``status``
          without the bundle, set ``talos_credentials_talosconfig=true``. Talosconfigs
          that were handed out keep working until they expire.
        - Fleets - If you have a variable of your own named ``talos_clusters``, rename
          it.
        - Fleets - In an inventory with several clusters, ``upgrade`` and ``reboot``
          go on to the next cluster only if the previous one is healthy. Set ``talos_clusters``
          so that staging comes first, and use it to leave a cluster out.
        - Fleets - Playbooks that change clusters, ``site`` among them, take one cluster
          at a time, and stop at the first failure. To work on clusters side by side,
          start a run for each with ``-e talos_clusters=NAME``.
        - GitOps - The GitOps export refuses passwords, tokens and values from Ansible
          Vault or SOPS, which it wrote in plain text. Create a Secret in the cluster
          and name it in the Helm values, or move a value that is no secret out of
          the encrypted file. If ``gitops/`` was pushed with a secret in it, replace
          that secret.
        - GitOps - The name ``bootstrap/`` in the cluster folder is now taken. If
          you keep other files in a folder of that name, rename it before you run
          ``site``, which would apply its manifests.
        - Health - With ``talos_fail_on_unhealthy``, ``status`` fails if the endpoint
          or any API server is down. Run it on a machine that reaches both.
        - Hooks - In a node's hook, ``ansible_play_batch`` has all the cluster's hosts
          of the run, and no longer only those of the wave. So a task with ``run_once``
          that fails there stops the rollout even if the hook rescues it. Give it
          ``ignore_errors`` instead.
        - IPv6 - A dual-stack cluster whose Cilium runs without IPv6 stays so, and
          gets a warning. Set ``ipv6.enabled`` in ``talos_cilium_values`` to true
          or false. Until you do, ``render``, ``validate`` and an offline export,
          which cannot ask the cluster, assume IPv6.
        - IPv6 - A new dual-stack cluster is refused unless every node has an address
          of both families.
        - Installs - On a host that the cluster record has as a member, ``install_disk``
          in ``talos_allow`` no longer lets an install erase a disk that holds data.
          Name a blank disk, or erase that disk with ``talosctl wipe disk`` first.
        - Installs - ``site`` refuses an install disk with any signature or partition,
          unless it holds an operating system. To erase it, add ``install_disk`` to
          ``talos_allow``.
        - Inventory - A path variable such as ``talos_backup_dir`` refuses a URL or
          a remote location. ``s3://bucket/etcd`` made a local folder named ``s3:``.
          Set a local or mounted path, and move the snapshots there.
        - Inventory - The inventory may no longer set ``talos_confirm``, ``talos_confirm_*``,
          ``talos_nodes``, ``talos_rotate``, ``talos_snapshot`` or ``talos_verify``,
          nor overrides such as ``local_data``, ``wipe_data_disks``, ``install_disk``,
          ``dead_disks`` or ``api_down`` in ``talos_allow``. Remove them there, and
          give them with ``-e``, in a survey or in a play's ``vars``.
        - 'Inventory - ``talos_argocd_enabled`` is gone, and a run that sets it is
          refused. Before you upgrade, replace ``talos_argocd_enabled: false`` with
          ``talos_gitops: none``. If it is true, or ``talos_gitops`` is set, delete
          it. ``adopt`` and the importers wrote it into their inventories.'
        - Limits - A cluster may have at most 5,000 hosts in the inventory, as Kubernetes
          supports no more nodes. Move further hosts to another cluster, or delete
          them from the inventory and then run ``remove`` with their names.
        - Limits - A manifest in ``cilium/`` may have at most 16 MiB, like a patch.
          Split a larger one into several files.
        - Migration - ``import_talhelper`` now needs ``sops`` and a key for a project's
          encrypted files. What it writes from them is encrypted too, and needs no
          lookup.
        - 'Modules - A task of ``cilium_bootstrap`` without ``state`` or ``wait``
          now installs, repairs and updates Cilium as the inventory describes it,
          and fails if the cluster does not answer. Add ``state: rendered`` to a task
          that is only to render. A task with ``wait``, or with its own ``version``,
          ``values`` or ``tunnel``, still neither installs nor changes Cilium unless
          it has a ``state``.'
        - Modules - Modules that were single steps of a role are merged. ``cni`` replaces
          ``cni_sync``, ``cni_objects``, ``cni_handover``, ``kube_proxy_switch``,
          ``talos_admission_guard`` and ``talos_ready``. ``gitops`` replaces ``gitops_export``
          and ``gitops_release``. ``linkerd`` replaces ``linkerd_identity`` and ``linkerd_applications``.
          Each takes a ``step``. The playbooks, roles and variables are the same.
        - Modules - The return value ``leads`` of ``talos_clusters`` is now ``delegates``.
        - 'Modules - ``talos_credentials`` with ``admin_files: true`` replaces ``talos_client_configs``.'
        - Modules - ``talos_import`` with a ``source`` replaces ``talos_adopt``, ``talos_import_talhelper``
          and ``talos_import_topf``.
        - Modules - ``talos_operation`` with a ``name`` replaces the modules ``talos_upgrade_plan``,
          ``talos_kubernetes_upgrade``, ``talos_contract_move``, ``talos_evacuation_plan``,
          ``talos_removal_plan``, ``talos_replace_disk``, ``talos_rotate``, ``talos_restore``
          and ``talos_destroy``. ``talos_maintenance`` replaces ``talos_turn``, and
          ``talos_clusters`` with ``find_unknown`` replaces ``talos_strays``. The
          playbooks, roles and variables are the same.
        - Node maintenance - A node needs ``downtime`` in ``talos_allow`` if a CloudNativePG
          database would have too few synchronous standbys without it, since its commits
          would hang. To go without that consent, add an instance or set ``dataDurability``
          to ``preferred``.
        - Node maintenance - A run that takes several nodes down is refused while
          volumes use an unknown CSI driver. Add a gate with ``csi_driver`` (the manual
          has gates for Mayastor and LINSTOR), or list a driver that does not replicate
          across the nodes in ``talos_csi_ignore``.
        - Node maintenance - ``node_evacuate_reason`` and the ``reason`` options are
          only labels. With ``reboot``, ``upgrade`` or ``kubelet`` they used to skip
          ``talos_gates`` and etcd's quorum check. To take out more control planes
          than etcd can spare, add ``downtime`` to ``talos_allow``.
        - Operations - The cluster record has format 2. The first run that writes
          migrates it, also in the middle of an operation. Earlier releases refuse
          it from then on, so upgrade the collection in every checkout and execution
          environment together. In a node's entry, ``restore`` is now ``journal``.
          ``out/destroyed`` becomes a part of ``out/journal.json``.
        - Patches - A firewall that closes a port which the cluster's own nodes need
          is refused, also on a cluster that runs with it. Run ``plan``, open the
          ports that it names, and run ``site``.
        - 'Patches - ``wakeOnLan: []``, and with talosctl 1.14 an empty list of search
          domains, used to be dropped from the config. The next ``site`` applies them.
          Take them out of your patches if you do not mean them.'
        - Plans - ``plan`` goes on past a machine that is off, hangs, was wiped or
          is not trusted. It names the host in ``not_compared``, and reports ``drift``.
          Such a run now fails only with ``talos_fail_on_drift``; set that if you
          relied on the failure.
        - Plans - ``validate`` with ``talos_compare`` fails for a change or a version
          step that a running cluster would refuse. To keep its report in a failed
          job, copy the last step of ``examples/review/review.yml``.
        - Power - A shutdown of the whole cluster is refused while Argo CD or Flux
          owns a database's annotation ``cnpg.io/hibernation`` with the value ``off``.
          Remove the annotation in Git, and run the command of your UPS host once
          with ``--check``.
        - Power - ``shutdown`` needs ``downtime`` in ``talos_allow`` to switch off
          the control plane whose own address is the endpoint, unless the whole cluster
          goes off.
        - Projects - A playbook fails if ``--tags`` selects none of its tasks, where
          it used to do nothing. Only ``site`` has tags, so leave the option out for
          the others.
        - Projects - Every playbook that changes clusters refuses ``--skip-tags always``.
          To skip tasks of your own, give them another tag.
        - Projects - If your playbook imports ``site`` and your own tasks have a tag
          with the name of one of its stages, such as ``config`` or ``storage``, ``--tags``
          and ``--skip-tags`` now apply to that stage too. Rename your tag to keep
          them apart.
        - Removal - A second run of ``destroy`` that reaches no machine at all needs
          the hosts in ``talos_confirm``, whatever an earlier run noted.
        - Removal - The file ``out/destroyed`` does not tell which machines it speaks
          of. To finish a destruction that an earlier release began, name the wiped
          hosts that no longer answer in ``talos_confirm``.
        - Removal - ``destroy`` refuses a machine that has another certificate authority,
          since a stale bundle looks the same. If it is another cluster's, add its
          name to ``talos_confirm``.
        - Removal - ``remove`` and ``destroy`` refuse a node with a data volume whose
          keys all have ``lockToState``, since it cannot be decrypted after the wipe.
          Save the data, and add ``local_data`` to ``talos_allow``.
        - Removal - ``remove`` refuses a node that has a PersistentVolume of any driver
          tied to it, a pod's own ``hostPath``, or files under ``/var`` or ``/opt``
          that nothing accounts for. A rename refuses such a PersistentVolume too.
          Save the data, and add ``local_data`` to ``talos_allow``.
        - Removal - ``remove`` refuses the control plane that the endpoint's DNS name
          alone points to. Move the endpoint first, or add ``downtime`` to ``talos_allow``.
        - Removal - ``site`` refuses a new selector for a user volume with ``volumeType``
          ``disk`` or for an existing volume, and a new ``volumeType``. Add ``local_data``
          to ``talos_allow``, and apply the change with ``upgrade``.
        - Rotation - The playbook ``rotate`` refuses if a recipient of the SOPS bundle
          is missing from ``.sops.yaml``. Add the recipient there, or remove it from
          the file with ``sops updatekeys``.
        - Secrets - A secrets bundle that is older than the cluster's can no longer
          write. After a rotation, give the new bundle to every checkout, AWX credential
          and UPS host. Run ``site`` once, so that the cluster stores the bundle's
          fingerprint.
        - Secrets - Git now ignores all of ``bundles/``, also encrypted copies. Back
          it up with the cluster folder, or use ``git add --force``.
        - Secrets - If ``secrets.yaml`` and ``secrets.sops.yaml`` both exist and hold
          different secrets, every playbook refuses. Move the outdated one out of
          the cluster folder.
        - Storage - A muted Ceph health check that may put data at risk, such as ``PG_DEGRADED``,
          now holds a node back although Ceph says ``HEALTH_OK``. To accept it, add
          its code to ``talos_ceph_ignore``.
        - Storage - With ``wipe_data_disks``, ``remove`` and ``destroy`` overwrite
          an OSD's disk that has no TRIM, since Rook could not use it again. That
          may take hours. Set ``talos_storage_zero_osd_disks`` to ``false`` to leave
          it out.
        - Storage - ``site`` and ``plan`` refuse a Longhorn, Rook or Ceph version
          that skips too far, goes back, or needs a newer Kubernetes. For a new Rook
          on Kubernetes 1.30, set ``talos_rook_version`` to a 1.19 release.
        - Storage - ``talos_longhorn_version`` and ``talos_rook_version`` default
          to what the cluster runs, and Ceph keeps its image when Rook's chart changes.
          To upgrade, set the variable, or ``cephImage.tag`` in ``talos_rook_cluster_values``.
        - Talos versions - talosctl 1.13.0 to 1.13.6 and the 1.14 alphas are refused.
          Install 1.13.7 or later.
        - The lab - The lab has no command ``lab talosctl`` and no folder ``lab/bin``
          any more, since playbooks download the right client from the lab. Delete
          the command from your scripts. To call simulated machines by hand, use any
          talosctl.
        - Upgrades - A machine is no longer reinstalled with the outdated image in
          the ``installer-image.yaml`` that ``adopt`` wrote. Delete that file when
          the refusal names it.
        - Upgrades - An upgrade of a node that runs Talos 1.13 or later is refused
          while its config has ``machine.install.extraKernelArgs``, because Talos
          would boot the new image without them. Move them to ``customization.extraKernelArgs``
          of ``talos_schematic`` and set ``machine.install.grubUseUKICmdline`` to
          true, or add ``replace_image`` to ``talos_allow``.
        - Upgrades - ``talos_upgrade`` and the role ``upgrade`` save an etcd snapshot
          before they upgrade a run's first control plane. Under AWX, set ``talos_backup_dir``
          to a mounted volume, as ``upgrade`` already needs.
        - Upgrades - ``upgrade`` and ``reboot`` refuse a node whose default boot entry
          is, or may be, another image than the one that it runs. Under GRUB that
          includes a node that has fallen back after an upgrade, or that an earlier
          release rolled back. Run ``rollback`` for it first.
        - Upgrades - ``upgrade`` refuses a control plane that has yet to move to its
          new ``ansible_host``, and a network change that comes with a reboot and
          is not a valid config by itself. Apply the network change with ``site``
          first.
        - Windows - A ``talos_window_end`` of the form ``HH:MM`` is refused if it
          is more than 12 hours ahead. Give the date too.
      bugfixes:
        - API endpoint - A control plane's removal ends only once its place in the
          VIP's election has expired. A hand-over in the following minute could take
          the endpoint down.
        - API endpoint - A new ``talos_endpoint`` must answer as the cluster.
        - API endpoint - A new ``talos_endpoint`` that would make the pods' tokens
          invalid is refused. ``endpoint`` in ``talos_allow`` is the consent.
        - API endpoint - A run that has fallen back to one control plane's API server
          returns to the endpoint when that server loses its etcd member. Removing
          the VIP's holder could stall until its API server had stopped.
        - API endpoint - An API server on another port than 6443 is found.
        - API endpoint - The control plane that holds Talos's VIP goes last and hands
          the VIP over first. The API endpoint used to be down for up to a minute
          each time that its API server restarted.
        - API endpoint - ``site`` and ``upgrade`` wait for the API server after a
          change to the scheduler, KubePrism or the config's layout, since Talos restarts
          it for those too.
        - AWX - A drift check that fails, for drift or for an error, now leaves its
          AWX artifact.
        - AWX - Running ``configure-awx.yml`` again after a rotation stores the new
          secrets bundle. It kept the old one.
        - AWX - The AWX image selects the callback ``bronze.talos.progress``. If you
          set ``ANSIBLE_STDOUT_CALLBACK`` in AWX's global environment as the manual
          advised, remove it, because it breaks jobs whose image lacks the collection.
        - AWX - ``configure-awx.yml`` finds the bundle under the working directory,
          or at ``bundle_file``.
        - Address changes - A control plane is no longer moved away from the address
          to which ``talos_endpoint`` leads.
        - Address changes - If etcd has ``advertisedSubnets`` or ``listenSubnets``,
          a second control plane moves only after the first has rebooted, and none
          moves out of those subnets. Moving all of them could cost etcd its quorum.
        - Backup and restore - A snapshot that was taken under etcd's ``NOSPACE``
          alarm restores to a cluster that takes writes, and ``talos_verify`` passes
          it. A cluster that has the alarm can be restored, and a snapshot that would
          fill etcd's quota is refused before the wipe.
        - Backup and restore - After a restore, Longhorn no longer serves empty or
          outdated data from a replica that has moved or failed since the snapshot,
          and no longer deletes later replicas as orphans by itself.
        - Backup and restore - When etcd has no quorum, ``restore`` saves each member's
          database file before the wipe.
        - Backup and restore - With a stale secrets bundle, ``backup`` names the bundle,
          and no longer blames etcd.
        - Backup and restore - ``backup`` works while etcd has an alarm.
        - Backup and restore - ``restore`` wipes a control plane again if it has rejoined
          the old etcd while the others were still stopping. The run used to wait
          for it until its deadline.
        - Cilium - A CNI whose new agents crash no longer counts as rolled out because
          they made their nodes unready.
        - Cilium - A Cilium that Helm or Flux has taken over is no longer overwritten.
        - Cilium - A folder in ``cilium/`` that cannot be listed is refused. It counted
          as empty, so ``site`` deleted its objects.
        - Cilium - A null in Cilium's values no longer sends Argo CD into a loop,
          or gets lost through Git.
        - Cilium - Cilium is rendered for the kinds that the cluster serves, such
          as ServiceMonitor and GatewayClass.
        - Cilium - If Cilium's DaemonSet was deleted and ``talos_cilium_version``
          is unset, it comes back in the version that ran.
        - Config changes - A change of ``registerWithFQDN`` or ``hostname-override``
          that renames the Node needs ``rename``.
        - Config changes - A change of a Node's name is now made by ``upgrade``, which
          empties and deletes the old Node. ``site`` made it live, which could fault
          a volume.
        - Config changes - A change to ``TrustedRootsConfig`` now waits for ``upgrade``,
          since containerd reads the roots only as it starts.
        - Config changes - A change to an inline manifest now reaches an object that
          ``talosctl upgrade-k8s`` has updated.
        - Config changes - A node's CoreDNS pods are restarted when ``forwardKubeDNSToHost``
          or their upstream servers change. They kept asking an address that was gone.
          kube-proxy and Flannel follow KubePrism to another port in the same way.
        - Config changes - A patch to kube-proxy, CoreDNS or Flannel now reaches their
          objects. It used to wait for the next Kubernetes upgrade. A patch that the
          nodes have already is not applied by surprise, and arrives with the next
          change to that object.
        - Config changes - Registry credentials wait for ``upgrade`` up to Talos 1.13,
          since containerd reads them only at boot. Changes that restart the kubelet,
          such as KubePrism's, go to one worker first.
        - Contracts - A contract move that was killed during its canary's maintenance
          no longer moves a second worker before the control planes.
        - Contracts - The move to contract v1.14 accepts a discovery endpoint without
          a trailing slash.
        - Controller - A Python library that is too old is named, with the version
          needed.
        - Controller - On an ansible-core older than 2.19, playbooks, modules, filters
          and the callback say which version they need, instead of crashing.
        - Controller - talosctl is given no proxy, a difference between clocks is
          named, and slow work may take ``talos_wait_timeout``.
        - Disk encryption - An install is refused if a volume has only ``tpm`` keys
          and the image is not a Secure Boot image, or if a data volume's partition
          stays and is not encrypted as the config says. Talos could not open such
          a volume.
        - Downloads - A Python without CAs of its own, such as python.org's for macOS,
          uses those in ``/etc/ssl/cert.pem`` for downloads.
        - Downloads - A chart is found in a repository whose index writes versions
          with a ``v``, as Rook's does.
        - GitOps - A corrected spec no longer waits for the retries of the bad one,
          and ``plan`` reports those and crashing agents.
        - GitOps - An ingress without an address no longer fails the hand-over, and
          gets the endpoint that Argo CD excludes.
        - GitOps - Nothing is taken for a leftover while Argo CD cannot fetch the
          chart.
        - GitOps - Under Flux, a commit could not remove a value that the collection
          had applied before Git adopted the HelmRelease. The next run gives up the
          collection's fields, and so removes a value that neither Git nor the inventory
          has. That may restart the release's pods.
        - Health - A cluster that cannot be shown no longer costs the other clusters
          their status.
        - Health - A node that goes down while the cluster is read is shown as unreachable,
          and no longer fails the task.
        - Hooks - A failure that a node's hook rescues by itself no longer stops the
          other nodes of the wave.
        - IPv6 - A dual-stack node is recognised by either of its addresses, and ``talos_maintenance_address``
          and ``talos_endpoint`` in any spelling of an IPv6 address.
        - IPv6 - A machine is not installed if it has no address in the family of
          the service subnets, since its kubelet would never start. ``validate`` and
          ``render`` refuse that too where the config alone shows it.
        - Installs - A bootstrap that found the port closed is sent again, and a snapshot
          that may have arrived is not.
        - Installs - A machine that has Talos on a disk is planned as what it is,
          and another install disk is refused.
        - 'Installs - A schematic''s ID is the Image Factory''s also with ``bootloader:
          none``, an overlay without a name, and values that need quotes.'
        - Installs - ``discover`` no longer drafts a disk that holds Ceph, LVM, ZFS
          or other data as the install disk.
        - Inventory - A host that was renamed in the inventory keeps its machine's
          entry in the record, so that ``remove`` no longer wipes it without an evacuation.
          Records with two entries for one machine are repaired.
        - Inventory - Every host gets its variables by Ansible's precedence. A role's
          default no longer beats another host's own value.
        - Limits - A file that is too large is refused before it is read. Nested or
          recursive YAML aliases and very deep nesting are refused in manifests, SOPS
          files, the secrets bundle and variables too, where they hung or crashed
          the run. A device, or a pipe without a writer, in place of a file no longer
          hangs it. See ``docs/reference/limits.md``.
        - Migration - The import from talhelper reads a patch file that is named without
          ``@``, and names and leaves out the nested keys that talhelper drops.
        - Migration - The imports name the labels of workers that move from the config
          to the Kubernetes API, the patches and settings that no node gets, and a
          schematic that a topf node's own factory turns into a fixed image.
        - Migration - The imports set ``talos_schedule_on_controlplanes`` when a patch
          allows workloads on the control planes. ``adopt`` now does so on contract
          v1.14 too.
        - Migration - ``import_talhelper`` follows talhelper in its override switches,
          ``machineSpec``, ``talenv``, substitution, numbers and installer tags, and
          names a pinned kubelet or an image that a patch sets.
        - Migration - ``import_topf`` takes the install disk and the installer image
          from an ``UnattendedInstallConfig``. A project for Talos 1.14 that has no
          setting of 1.14 gets contract v1.13, as in topf 0.5.
        - Modules - A name in a module's ``nodes`` that the inventory lacks is refused.
        - Modules - In check mode, ``talos_upgrade`` predicts no change after ``talos_window_end``.
        - Modules - The module ``kubelet_csr_approve`` waits until a restarted kubelet
          holds its certificate. It used to be satisfied by a request from before
          the restart.
        - Modules - ``talos_patch`` and ``talos_patch_together`` warn when a change
          needs a reboot and is therefore not applied.
        - Node maintenance - A Node or pod status from an earlier boot or from a snapshot
          no longer counts as Ready in ``restore``, ``startup``, ``resume``, ``site``
          or after a reboot. ``restore`` and ``startup`` also wait for the CNI, kube-proxy
          and CoreDNS.
        - Node maintenance - A drain no longer waits for the generic ephemeral volume,
          or the Longhorn volume, of a DaemonSet's pod to detach.
        - Node maintenance - A drain of a single node, of the only worker or of the
          node with all OSDs no longer times out. Pods with volumes leave first, their
          volumes detach, and then the other pods leave. Storage daemons with nowhere
          to go stay. ``talos_drain_timeout`` now holds for each of these stages.
        - Node maintenance - A drain waits for an operator that has a pod under two
          of its budgets for a moment.
        - Operations - A read that the API server answers with 429 is tried again.
        - Operations - A task no longer goes on writing after its run was killed.
        - Operations - The Lease is renewed for as long as the run lives, also during
          hooks, Helm tasks and pauses.
        - Operations - The cluster record holds 5,000 nodes. It used to outgrow its
          ConfigMap at about 1,400, in the middle of a run.
        - Output - Output shows the user ``git`` of a URL such as ``ssh://git@host/repository``.
          Any other user, and every password, stays hidden.
        - Output - The key of a taint or a selector is no longer hidden as a secret.
        - Output - The recaps of ``site`` and ``upgrade`` count a change for the node
          that it was made to, and not for the first control plane. The beginning
          and the end of a node's maintenance, the image pull and the snapshot are
          no changes.
        - Output - The report of a bug names the collection's line that failed. ``-vvv``
          and ``ANSIBLE_DISPLAY_TRACEBACK=error`` show its traceback, with secrets
          masked.
        - Patches - A JSON6902 ``replace`` of an absent key adds it, as in Talos.
        - Patches - A ``KubeEtcdEncryptionConfig`` patch that would list ``secrets``
          twice is refused.
        - Patches - A ``quota-backend-bytes`` that is no number of bytes, such as
          ``8Gi``, is refused, since etcd would not start with it.
        - Patches - A bad subnet that was added to a running cluster can be taken
          back, without a reboot.
        - Patches - A patch that holds a second Cilium beside the preset's is refused.
        - Patches - A virtual IP document on a worker is refused.
        - Patches - Files and disks that would fail each boot are refused, and so
          are the flags that Talos reserves for etcd, the kubelet and kube-proxy.
        - Patches - New disk encryption or a new role for a running node is refused
          once, with its true cause.
        - Patches - On a file system that ignores case, a host or group no longer
          gets the patches of a folder in another case.
        - Patches - On contract v1.14, a v1alpha1 section such as ``machine.kubelet``
          is accepted once a patch deletes its document, so such a cluster can be
          adopted.
        - Patches - The keys of an encrypted volume can be changed with a reboot,
          as long as one key stays.
        - Plans - A dead worker of a running cluster that had no record yet no longer
          passes ``talos_fail_on_drift``.
        - Plans - The playbook ``validate`` compares an inventory outside the working
          directory, or says that it could not.
        - Plans - While the API is down, ``plan`` says that it is incomplete, and
          no longer that the cluster differs. Its ``result`` is still ``drift``.
        - Power - A shutdown of the whole cluster stops pods with only local volumes
          last, since storage such as Mayastor depends on them. It also stops a controller's
          pods that mount NFS or iSCSI without a claim.
        - Power - ``shutdown`` fails if a machine stays on, as with a secrets bundle
          that the nodes do not trust. It also fails if no node answers, unless a
          run from the same cluster folder has switched the cluster off.
        - Removal - In ``destroy``, the note of an earlier destruction no longer counts
          for a cluster that was built on the same machines since, and every run that
          reaches the API saves a snapshot.
        - Removal - ``remove`` refuses a node with data in ``directory`` user volumes
          or local PersistentVolumes. ``local_data`` in ``talos_allow`` is the consent.
        - Rotation - A checkout that did not begin an unfinished rotation names that
          rotation, and no longer blames a patch.
        - Rotation - A resumed rotation refuses an inventory that lacks a member,
          which it would lock out.
        - Rotation - A rotation no longer loses the new bundle when Git reverts or
          deletes files, during the run or after it.
        - Rotation - A rotation of ``kubernetes_ca`` is refused while a database on
          several nodes runs CloudNativePG before 1.28.3, or 1.29.0. Its pods do not
          reload the CA, so the rotation stalled in a drain.
        - Rotation - On Talos 1.14, a rotation of ``etcd_ca`` timed out in its last
          check, because etcd serves only gRPC on port 2379 there. Run ``rotate``
          again to finish such a rotation.
        - Rotation - What a rotation left in one folder no longer overwrites a newer
          bundle after it was finished in another.
        - Rotation - With ``talos_kubelet_serving_certs``, ``rotate`` approves each
          kubelet's new serving certificate as it rejoins. ``kubectl logs`` and ``kubectl
          exec`` used to fail until the rotation had ended.
        - Secrets - A SOPS file that was saved as UTF-16 is recognised as encrypted
          by ``validate`` too.
        - Secrets - The playbook ``credentials`` refuses a stale secrets bundle, whose
          certificates the cluster would not accept.
        - Secure Boot - A machine that booted with Secure Boot is no longer installed
          with an unsigned Image Factory image, after which it did not boot.
        - Speed - Reading more than about 3,000 nodes with IPv6 addresses no longer
          passes Linux's limit on the length of an argument.
        - Speed - The playbooks ``shutdown`` and ``destroy`` no longer spend a minute
          on releasing the Lease after the control planes are gone. On Linux, a request
          on an open connection to a machine that is off fails after 10 seconds instead
          of 45.
        - Storage - A Longhorn disk that was dead before a node's maintenance no longer
          keeps it open. ``dead_disks`` in ``talos_allow`` is the consent for one
          that died during it.
        - Storage - A cluster from the preset ``rook-ceph`` can be rolled. Ceph's
          warnings about ``aes`` keys hold no node back, and the export mutes them.
          The guard also excuses other harmless checks that the CephCluster mutes.
        - Storage - A data folder that is not mounted yet is no longer taken for an
          empty one.
        - Storage - A drain policy that a killed run had borrowed is drift, and is
          given back by runs for other nodes too.
        - Storage - A run of ``replace_disk`` that was killed just after the node's
          reboot no longer makes the next run reboot it again.
        - Storage - Failed replicas and those on dead disks no longer hold up the
          emptying of a node.
        - Storage - Longhorn's volume is accepted by Talos 1.10 and 1.11.
        - Storage - No node with a Longhorn disk is taken out while a sharded volume
          exists. Its data could be lost.
        - Storage - Standby volumes and those attached by hand are refused before
          the cordon, and backups are waited for.
        - Storage - The export of Rook before 1.19 keeps Ceph's running image even
          if the values set ``cephImage``, which those charts ignore.
        - Storage - The playbook ``replace_disk`` returns a node to service after
          a failed ``resume``.
        - Storage - ``defaultSettings.deletingConfirmationFlag`` is refused in ``talos_longhorn_values``.
          With it, deleting the Application deleted every volume.
        - Talos versions - Secrets are generated only with talosctl 1.12 or later.
          An older one made the task fail, and left unused keys in a file named ``-``.
        - Talos versions - Upgrades and image pulls no longer fail with talosctl 1.13,
          and ``remove`` ends with talosctl 1.14.
        - Talos versions - Whether an empty list of search domains is kept in a config
          now follows the node's ``talos_version``, and not the version of talosctl.
          If a patch sets such a list and your talosctl had another minor version
          than the node, ``plan`` may show that difference once.
        - Upgrades - A Kubernetes upgrade that was killed while a cluster's only node
          was drained for its kubelet is finished by the next run. That run used to
          wait for CoreDNS, which had no node to run on.
        - Upgrades - A cluster whose Kubernetes is too old for its Cilium can upgrade
          Kubernetes without ``untested``.
        - Upgrades - A network change that comes with a change that needs a reboot
          is tried by itself first, with a rollback.
        - Upgrades - A node whose new image is installed already is finished even
          if its registry no longer has that image.
        - Upgrades - A rerun no longer installs a second time in one boot, which erased
          the running image from Talos 1.13 on.
        - Upgrades - A running Cilium is judged before a Kubernetes upgrade whoever
          owns it. ``untested`` in ``talos_allow`` lets a pair pass that is not known
          to be tested.
        - Upgrades - After the old image was picked in the boot menu, ``rollback``
          makes it the default, and ``upgrade`` no longer overwrites it.
        - Upgrades - An extension that leaves ``talos_extensions`` leaves the image,
          with ``drop_extensions``.
        - Upgrades - An upgrade that would lose a board's overlay, replace an image
          that no Image Factory built, or change the Secure Boot signer is refused.
          ``replace_image`` in ``talos_allow`` is the consent.
        - Upgrades - The installer gets the new ``machine.install``, and the running
          config is validated for the target beforehand.
        - Upgrades - With ``downtime``, a node whose kubelet is down can be rebooted.
        - Upgrades - ``site`` and ``reinstall`` refuse to install a node whose Talos
          does not support the Kubernetes that the cluster still runs, or whose etcd
          is too new for the running members. The message gives the versions with
          which the node can join.
        - Upgrades - ``site`` refuses a machine that has booted a Talos which does
          not support the cluster's Kubernetes before it changes anything. It used
          to fail at that machine's install.
        - Upgrades - ``site`` warns if a new Cilium is tested with the inventory's
          Kubernetes, but not with the one that still runs.
        - Windows - After ``talos_window_end``, an interrupted node that has not gone
          down is returned to service instead of rebooted.
        - etcd - A playbook that meets a full etcd says so and names ``defrag``. It
          used to fail on the Lease with etcd's raw error.
        - etcd - The remedy for etcd's alarm ``CORRUPT`` is now ``restore``, since
          ``remove`` cannot take the Lease under that alarm.
      major_changes:
        - Downloads - talosctl and helm need not be installed. Each node and job gets
          a talosctl that fits, from anywhere on ``PATH``, the cache, or one download
          that is checked against the release's checksums. helm is downloaded in the
          same way if ``PATH`` has none. Nothing is downloaded for a job that a program
          at hand can do.
        - Operations - Every operation runs on one engine. Each prints a numbered
          plan before it asks for a confirmation, and check mode makes the same checks
          as a real run.
      minor_changes:
        - API endpoint - ``plan``, ``site``, ``upgrade``, ``reboot``, ``rotate``,
          ``remove`` and ``restore`` announce each outage of the API endpoint that
          cannot be avoided.
        - AWX - In ``examples/awx``, the surveys offer every override and ask for
          every consent, and the templates prompt for a limit and for check mode.
          There are templates for ``restore``, ``credentials``, ``validate``, a health
          check and the check of a snapshot. The image has sops, and there are credentials
          for a SOPS key, a snapshot key and Linkerd's trust anchor. To get these,
          rebuild the image, copy ``playbooks/`` again and run ``configure-awx.yml``.
        - AWX - The AWX example has ``configure-fleet.yml``, which creates a workflow
          with an upgrade job for each cluster.
        - Address changes - ``site`` and ``plan`` warn that a node needs a reboot
          after it gives up an address, since the CNI may keep using that address.
        - Address changes - ``site`` moves a cluster's only control plane to another
          address, together with the API endpoint.
        - Backup and restore - A copy of an etcd member's database file can be restored,
          with ``unverified_snapshot`` in ``talos_allow``.
        - Backup and restore - The plan of ``restore`` names the disk that each new
          control plane erases.
        - Backup and restore - The playbook ``restore`` refuses a snapshot whose Secrets
          the bundle cannot read, and names the older bundle that can.
        - Backup and restore - With ``talos_verify``, ``backup`` checks a snapshot
          instead of taking one (module ``talos_verify_snapshot``).
        - Backup and restore - ``restore`` prints and returns what it destroyed, what
          it corrected, and the steps that are left.
        - Backup and restore - ``talos_snapshot=latest`` restores the cluster's newest
          snapshot. Name a file that is called latest as ``./latest``.
        - Cilium - Cilium may return to the last version that rolled out. Another
          step back needs ``downgrade`` in ``talos_allow``.
        - Cilium - Manifests in the cluster folder's ``cilium/`` are planned, applied
          and exported.
        - Cilium - When Cilium moves to a later minor version, ``upgradeCompatibility``
          defaults to the first version that the cluster is known to have run. For
          an existing cluster that is the one that it runs now, so no pod restarts.
        - Cilium - ``plan`` warns of ``bpf.masquerade`` with Talos's host DNS, and
          refuses a Helm that kubernetes.core cannot drive.
        - Cilium - ``talos_cilium_values`` may set every key of the chart, such as
          ``k8sServiceHost``, the agent's capabilities or, for a new cluster, ``ipam.mode``.
          Only a value with which Cilium cannot work is refused.
        - Cilium - ``talos_confirm_cni`` takes the running Cilium of an unmanaged
          cluster under the preset.
        - Config changes - A changed inline manifest is applied to its objects, unless
          another owner has them.
        - Config changes - A label in ``talos_node_labels`` that a worker may not
          give itself is set through the API, and no longer refused.
        - Config changes - After a change that restarts a control plane or its components,
          the controller manager and the scheduler must each have a leader that keeps
          renewing its Lease. Without one, ``site`` fails once the nodes have their
          configs, and so does ``status`` with ``talos_fail_on_unhealthy``.
        - Contracts - A contract move that is refused for a changed setting shows
          the old and the new value, with secrets masked.
        - Contracts - A patch file named like ``a.contract-v1.14.yaml`` replaces ``a.yaml``
          from that contract on.
        - Contracts - ``upgrade`` moves a running cluster to a later ``talos_config_contract``,
          with ``talos_confirm_contract``. It first proves that each config keeps
          its meaning, and writes the patches in the new form.
        - Controller - A controller with macOS can use every talosctl for upgrades,
          since secrets go through named pipes there. This has been tested only on
          a Linux without ``/proc``.
        - Controller - The variable ``talos_proxy`` carries all connections to a cluster
          through a SOCKS5 or HTTP proxy, such as ``ssh -D``.
        - Credentials - Readers may get the cluster's Lease and those of the controller
          manager and the scheduler. Run ``credentials`` once, so that a reader's
          ``status`` can show who is at work.
        - Disk encryption - ``reinstall`` encrypts the system volumes of a running
          node, and keeps its data disks. The node no longer has to be removed first.
        - Downloads - A chart version without a built-in pin no longer needs its digest.
          It is checked against the repository's index, and the cluster record keeps
          the digest.
        - Downloads - Forks share one download of a chart, and a run with a read-only
          home keeps its charts in Ansible's temporary folder.
        - Downloads - The new variables ``talos_talosctl_repo`` and ``talos_helm_repo``
          name mirrors, and ``talos_talosctl`` names one talosctl for everything.
        - Downloads - The playbook ``artifacts`` lists the images, charts and clients
          that a site without internet must mirror, and each schematic's ISO and PXE
          address. ``talos_architecture`` chooses the media.
        - Fleets - The playbooks ``status``, ``plan`` and ``diagnose`` read several
          clusters side by side. They and ``backup`` end with one table for all clusters.
        - Fleets - The variable ``talos_clusters`` selects the clusters of every playbook,
          and gives their order.
        - Fleets - With ``talos_soak``, a cluster must stay healthy for that long
          before the next one begins.
        - GitOps - Applications carry their values as the text ``helm.values``. The
          next ``site`` rewrites ours and the exports; commit those. Applications
          with ``valuesObject`` keep working.
        - GitOps - The next ``site`` updates the admission guard, so that it allows
          a takeover.
        - 'GitOps - With ``talos_gitops_repo``, ``site`` creates the root Application
          or Kustomization, and reports whether the controller can read the repository.
          A running cluster without a root gets one only with ``talos_gitops_root:
          true``, or once ``bootstrap/`` has its Git credential. Set ``talos_gitops_root:
          false`` to build a cluster without one.'
        - GitOps - ``site`` applies the manifests in the cluster folder's ``bootstrap/``,
          plain, templated or encrypted, after the CNI and before the GitOps controller.
          ``plan`` and ``validate`` check them.
        - 'GitOps - ``talos_gitops: flux`` installs Flux, hands Cilium over to it,
          and exports HelmReleases.'
        - Health - The playbook ``diagnose`` and the module ``talos_diagnose`` say
          what is wrong with a cluster, most basic cause first, each with its evidence
          and the next command. They work while the API is down and nodes are missing,
          and write ``out/diagnosis.json``.
        - Health - With ``talos_support_file``, ``diagnose`` also writes an archive
          that is made for a public bug report.
        - Health - ``status`` and ``talos_info`` say whether each cluster is healthy,
          with the findings of a diagnosis in one line each. They also show etcd's
          size against its quota, the newest snapshot's age, the kubelets' certificates,
          and who is running which playbook at which wave. The result has the new
          keys ``healthy``, ``findings``, ``unread``, ``etcd``, ``snapshot`` and ``run``.
        - Health - ``status`` shows each API server, the endpoint, and the holder
          of the VIP.
        - Health - ``status``, ``plan``, ``backup`` and every playbook that changes
          a cluster keep ``talos_metrics_file`` up to date, for node_exporter's textfile
          collector. ``examples/prometheus`` has alert rules for it.
        - Health - ``talos_fail_on_unhealthy`` only sets the exit code, and ``ailments``
          is returned without it too. What used to be Ansible warnings is now in the
          list of findings. A cluster also counts as unhealthy if its CNI, kube-proxy,
          CoreDNS, GitOps controller or root fails, or if a CA or a kubelet's certificate
          has expired.
        - Hooks - Playbooks that change a cluster run ``talos_start_tasks`` and ``talos_finish_tasks``,
          leave their outcome in the artifact ``bronze_talos_result``, and end by
          saying what work is left.
        - Hooks - ``examples/hooks`` has task files for an Alertmanager silence, a
          chat message, an upload to S3, Wake-on-LAN and Redfish.
        - Hooks - ``talos_after_backup_tasks`` names tasks that run for each snapshot
          that a playbook saves, such as an upload. They see ``talos_snapshot_file``
          and ``talos_snapshot_checksum``. An upgrade touches no node until they have
          succeeded.
        - Hooks - ``talos_before_node_tasks`` and ``talos_after_node_tasks`` also
          run around each reboot of ``rotate`` and ``replace_disk``.
        - Hooks - ``talos_power_on_tasks`` names tasks that ``startup`` runs for each
          machine that is off. For Wake-on-LAN, ``shutdown`` saves the machines' MAC
          addresses in ``talos_backup_dir``, as the hidden file ``.CLUSTER.machines.json``.
        - IPv6 - IPv6-only and dual-stack clusters work with Cilium, which takes its
          IP families from the pod subnets of a new cluster. ``discover`` drafts IPv6
          subnets for machines without IPv4, and a new Ceph cluster follows the primary
          family.
        - Installs - A control plane that has stopped waiting for etcd is rebooted,
          and joins.
        - Installs - The playbook ``reinstall`` gives a recorded machine a new system
          under the same name, whether it runs or is wiped. Longhorn's replicas, Ceph's
          OSDs and other volumes on its data disks are used again, and a control plane
          rejoins etcd.
        - Inventory - A variable of the wrong type or form is explained with an example.
        - Inventory - An inventory file that Ansible does not parse because of its
          extension, such as ``inventory.YML``, is named as the cause. A run also
          warns of files in ``group_vars`` and ``host_vars`` that set the collection's
          variables and that Ansible leaves unread.
        - Inventory - Nodes and etcd members that the inventory lacks are named, and
          ``remove`` can take them. A Kubernetes upgrade is refused while a control
          plane is among them.
        - Inventory - The variables ``talos_node_taints`` and ``talos_reboot_mode``
          are new, and ``talos_nodes`` also takes groups.
        - Manual - The manual is rewritten, and its pages have moved to ``docs/guides``,
          ``docs/reference`` and ``docs/design``. It has new guides for changing an
          address, growing to three control planes, disk encryption and Secure Boot.
        - Migration - The playbook ``import_topf`` converts a topf project, templates
          included.
        - Modules - The new option ``version`` of the filter ``longhorn_patches``
          gives the form for Talos before 1.12.
        - Modules - The pages of ``talos_patch``, ``talos_upgrade``, ``cilium_bootstrap``
          and ``longhorn_disk_register`` list the inventory variables that they read.
          These modules return ``before`` and ``after``. They warn, and return ``inventory_drift``,
          when a task's options or ``vars`` differ from the inventory.
        - Modules - The role ``node_evacuate`` asks every guard through the new module
          ``node_guards``. ``longhorn_evacuate`` stays.
        - Modules - The roles ``node_evacuate`` and ``upgrade`` document and check
          their own variables.
        - Modules - ``cilium_bootstrap`` takes ``state``, and installs Cilium on an
          ``unmanaged`` cluster that has no CNI, with consent.
        - Modules - ``longhorn_disk_register`` takes ``node_tags``, and returns ``changed_hosts``.
        - Modules - ``talos_upgrade`` takes ``image``, ``schematic`` and ``extensions``.
        - Modules - ``talos_upgrade`` takes ``patches``, as ``talos_patch`` does.
        - Node maintenance - A gate may read a ``path`` of the Kubernetes API, such
          as a Service's REST API through the proxy.
        - Node maintenance - The variable ``talos_storage_servers`` names pods that
          serve other pods' volumes, such as an NFS server. A drain and a shutdown
          stop them after their clients.
        - Node maintenance - Upgrades, reboots, evacuations and removals find Ceph
          and CloudNativePG by themselves, and wait for them. A lingering Ceph warning
          now holds a storage node back until its code is in ``talos_ceph_ignore``.
        - Node maintenance - ``evacuate`` judges all named nodes together first. A
          control plane gives up etcd's leadership, and a second one needs ``downtime``.
        - Node maintenance - ``talos_gates`` are conditions of your own, checked before
          each node's maintenance.
        - Operations - A run on the same machine no longer waits for the Lease of
          one that was killed.
        - Operations - The playbooks ``discover``, ``rollback``, ``shutdown``, ``startup``,
          ``replace_disk`` and ``destroy`` are new.
        - Output - A broken pipe on the Talos API is reported as a possible refusal
          of the client certificate. A rotation tries the certificate again.
        - Output - A run that gives up a wait, or gets no answer from a node or the
          Kubernetes API, ends with the findings of a diagnosis.
        - Output - A wait for a joining etcd member says that it is still a learner.
        - Output - A wait for the Kubernetes API names the failing checks of ``/readyz``
          in one line.
        - Output - Messages name commands that can be pasted, with the run's own inventory,
          limit and Vault options.
        - Output - The callback ``bronze.talos.progress`` gives short output, with
          each error once.
        - Output - The refusal for a missing secrets bundle also names the playbook
          ``secrets``, which creates the bundle without any machine.
        - Output - With the ``progress`` callback, the last line of ``destroy``, ``restore``,
          ``shutdown``, ``startup``, ``rotate`` and ``defrag`` names every node that
          the run changed. Their modules return these as ``changed_hosts``.
        - Output - ``status`` gives a snapshot's age in words, such as ``2 min``,
          and its tables show a time under an hour as ``5m`` instead of ``0h05m``.
        - Patches - A blank machine is not installed if its config's link selectors
          or link names would leave it without its network.
        - Patches - A config that forbids anonymous requests while the API server
          has probes is refused.
        - Patches - A new control plane whose encryption providers differ from those
          of the running ones is refused.
        - Patches - An error in a patch names the file's own line, and the talosctl
          that a newer kind or key needs.
        - Patches - An indented tag in a ``.j2`` patch is explained when it breaks
          the YAML, and gets a warning when it shifts a line.
        - Patches - In a patch, ``$bundle`` stands for a value of the secrets bundle.
        - Patches - On Talos 1.14, the deletion of a document that Kubernetes needs,
          such as ``KubeAuthenticationConfig``, is refused.
        - Patches - Subnets and mask sizes on which the API server or the controller
          manager would exit are refused, also in ``extraArgs``, and so is a pod subnet
          that is too small for the inventory. ``node-cidr-mask-size`` is refused
          for Talos 1.14. A running cluster's subnets can no longer be replaced through
          ``extraArgs``.
        - Patches - ``talos_patches`` takes a single patch without a list, and the
          name of a cluster may be a number.
        - Plans - For machines that are to be installed, ``plan`` prints the disks
          that are erased, and their configs only with ``--diff``. ``out/plan.md``
          and ``out/plan.json`` still have both.
        - Plans - The file ``out/plan.json`` has ``result``, ``time`` and ``error``.
          ``talos_fail_on_unhealthy`` makes ``status`` fail.
        - Plans - The playbook ``validate`` checks an inventory and its patches without
          keys or nodes, also against ``talos_compare``.
        - Plans - ``plan`` and ``site`` name the disk that each install erases, with
          its size, serial number and content.
        - Plans - ``plan`` counts a node that is out of service, an etcd alarm and
          a taint that keeps Longhorn away as differences, and warns of changes that
          a running node only stores.
        - Plans - ``plan``, ``validate``, ``render``, ``artifacts``, ``backup``, ``secrets``
          and ``credentials`` finish all other clusters before they fail for one.
          The artifacts of ``plan`` and ``backup`` name the failures in ``errors``.
        - Plans - ``remove --check`` and ``restore --check`` say what they would move,
          wipe and restore.
        - Power - The ``startup`` playbook names the KubeVirt virtual machines that
          a shutdown or a power cut has left off.
        - Projects - The draft of ``discover`` has each machine's prefix length, gateway
          and name servers, and ``static_addresses`` turns them into a static address.
        - Projects - The new playbook ``init`` writes a project that runs as ``ansible-playbook
          site.yml``. ``discover``, ``adopt`` and the imports add the project files
          that are missing, and replace an ``inventory.yml`` of ``init`` or ``discover``
          that was not edited.
        - Projects - The stages of ``site`` have the tags ``config``, ``bootstrap``,
          ``cni``, ``labels``, ``certificates``, ``gitops``, ``storage`` and ``linkerd``.
          Its checks and the cluster lock have ``always``, so ``--skip-tags always``
          is refused.
        - Projects - With ``talos_machine_uuid`` and ``talos_machine_mac``, which
          ``discover`` drafts, no other machine at a host's address gets its config.
        - Removal - ``remove`` and ``destroy`` return the data that the wipe destroys
          as ``lost``.
        - Rotation - In a rotation, nodes reboot in waves of up to ``talos_max_unavailable``
          workers, and etcd's leader is the last control plane.
        - Rotation - The playbook ``rotate`` replaces the secrets in ``talos_rotate``
          on a running cluster.
        - Rotation - With ``lost_bundle`` in ``talos_allow``, ``rotate`` finishes
          or abandons a rotation of which only one bundle is left.
        - 'Secrets - ``secrets.sops.yaml`` and patches that SOPS has encrypted are
          decrypted in memory. ``talos_encrypt_secrets: sops`` creates the bundle
          that way.'
        - Speed - Hosts whose files in ``host_patches/`` differ only in addresses
          or plain words share one run of talosctl, as hosts with a common template
          did already.
        - Speed - Nodes with patches of their own render faster. Keyed digests of
          valid configs are kept in ``~/.cache/bronze-talos``.
        - Speed - Of the patch folders that match no host or group, only the first
          ten get a suggestion of a similar name.
        - Speed - Runs start sooner, since Python may keep the collection's bytecode
          beside its files.
        - Speed - The playbook ``site`` changes many workers in one task where nothing
          restarts (module ``talos_patch_together``).
        - Speed - The time and memory of ``validate``, ``render`` and ``plan`` grow
          no faster than the number of hosts, also with a firewall, or with secrets
          of their own for each host.
        - Speed - When many nodes get the same change, ``plan`` and ``site`` start
          fewer talosctl processes, and ``site`` runs fewer tasks for each worker.
        - Storage - A node that was out for longer than Longhorn's ``replica-replenishment-wait-interval``
          gets a warning.
        - Storage - The export gives Ceph's CSI plugins Rook's critical priority classes.
          Their pods restart once when you commit it. Drain nodes first if you mount
          with ``ceph-fuse`` or ``rbd-nbd``, whose mounts do not survive that.
        - Storage - The storage preset ``filesystem`` mounts a data disk at ``/var/mnt/local-path-provisioner``.
          An operation that would erase its data or leave it out of reach needs ``local_data``.
          This also holds for a user volume of that name from your own patch, when
          you remove its node or take it out of the config.
        - Storage - The storage preset ``longhorn-client`` is for nodes without a
          data disk, and ``plan`` names nodes that need it.
        - Storage - The storage preset ``rook-ceph`` prepares a raw volume, and exports
          Rook.
        - Storage - With Flux, Rook's cluster waits for the CSI drivers.
        - Talos versions - If ``PATH`` has several versions of talosctl, the one nearest
          to a node's ``talos_version`` is used, and no longer the first. Set ``talos_talosctl``
          to keep using one, such as a wrapper script.
        - Talos versions - Talos 1.13 and 1.14 work with their own talosctl, and so
          do contracts v1.13 and v1.14.
        - The lab - A checkout has ``make conformance``, which takes blank machines
          or the lab through the life of a cluster, and reports how long the Kubernetes
          API was unavailable in each step. See ``docs/guides/conformance.md``.
        - The lab - The lab has a Git repository (``--git``) and can run the real
          Argo CD (``--real-gitops``).
        - The lab - The lab installs with pip from a checkout or a Git URL, as ``bronze-talos-lab``,
          and ``lab setup`` installs its programs.
        - The lab - The lab restarts its real API server and etcd with the CAs, signing
          keys and encryption providers of the config.
        - The lab - ``lab rehearse DIR -- COMMAND`` runs a command on a copy of your
          project, against simulated machines that have the addresses, disks and links
          of its inventory, in a network namespace that has only loopback.
        - The lab - ``molecule/shared/verify.yml`` checks Cilium's HelmRelease on
          a cluster with Flux.
        - Upgrades - A Kubernetes upgrade is refused before its first change if a
          patch has a feature gate, flag, admission plugin or API version that the
          new version has removed or locked, or if the cluster stores objects that
          it cannot read. ``validate`` and ``render`` refuse such settings for the
          inventory's version. Every API server is asked about deprecated APIs.
        - Upgrades - A Talos or Kubernetes that is newer than the collection's tables
          passes with ``untested``, which only the step to it needs.
        - Upgrades - A staged config that the inventory does not ask for is drift,
          and is dropped before every reboot.
        - Upgrades - An upgrade by tuppr that is running blocks whatever takes nodes
          through their maintenance.
        - Upgrades - An upgrade that moves etcd to 3.7 is refused until every member
          runs 3.6.11, so take the control planes to Talos 1.12.8 or 1.13.2 before
          1.14. Likewise, take them to 1.10.9 before 1.11. Flags that the node's etcd
          has removed are refused.
        - Upgrades - Each node pulls its installer before any is cordoned.
        - Upgrades - The playbook ``versions`` and the module ``talos_versions`` show
          what each cluster runs, which releases exist, the shortest supported route
          to the inventory's versions, and the known risks on it.
        - Upgrades - With ``multi_step`` in ``talos_allow``, ``upgrade`` follows the
          route to the inventory's versions across several versions of Talos, Kubernetes
          and Cilium, and saves a snapshot for each step. Where Git owns a chart,
          it stops and says what to commit. The inventory may hold ``multi_step``,
          and a pull request may then skip versions.
        - Upgrades - ``plan``, ``status`` and ``resume`` report an image that is installed
          and that the next reboot starts. ``talos_info`` returns it as ``armed``.
        - Upgrades - ``upgrade`` and ``rollback`` refuse a withdrawn release of Talos,
          and steps that are known to break this cluster, such as Talos 1.13.8 with
          ``iscsi-tools``. ``site`` does the same for a step of Cilium. ``untested``
          in ``talos_allow`` lets them pass with a warning.
        - Windows - After ``talos_window_end`` a run warns once, and no longer for
          each node.
        - Windows - The playbook ``pause`` is new. It stops the run that is at work
          after the nodes that it has begun, and keeps later runs from beginning any
          until ``talos_paused=false`` lifts it. ``talos_allow=while_paused`` exempts
          one run.
        - Windows - The variable ``talos_windows`` is new. It holds recurring maintenance
          windows, and a node begins only if the durations seen so far say that it
          will end inside one. ``talos_allow=outside_window`` exempts one run.
        - etcd - The playbook ``defrag`` is new. It defragments etcd member by member
          and disarms ``NOSPACE``, but never ``CORRUPT``. With ``talos_allow=no_drain``
          it rolls out a larger ``quota-backend-bytes`` while etcd is full.
      release_summary: "This release can repair a cluster (``diagnose``, ``reinstall``,\
        \ ``defrag``, ``rotate``), and upgrade it unattended across\nseveral versions,\
        \ in maintenance windows and cluster by cluster. It supports Talos 1.13 and\
        \ 1.14, Flux, Rook and IPv6.\n\nTo port a project from 0.1.0:\n\n1. Back up\
        \ the cluster folder, and run ``backup`` with the old release.\n2. Install\
        \ the collection, ``kubernetes.core`` 6.4.0 or later, and ``requirements.txt``\
        \ in every checkout and execution\n   environment **at the same time**. The\
        \ first run that writes converts the cluster record, which 0.1.0 then refuses.\n\
        3. In the inventory, replace ``talos_argocd_enabled: false`` with ``talos_gitops:\
        \ none``; delete it if it is true. Move\n   ``talos_confirm``, ``talos_nodes``\
        \ and other variables for one run out of the inventory, to ``-e``.\n4. If\
        \ the cluster folder has a folder ``bootstrap/`` with other files of yours,\
        \ rename it. ``site`` now applies its manifests.\n5. If the inventory has\
        \ several clusters, set ``talos_clusters`` to their order. Playbooks now take\
        \ one cluster at a time.\n6. If your own plays call the collection's modules,\
        \ read the entries for Modules under \"Breaking Changes\".\n7. If a scheduled\
        \ job relies on ``plan`` failing for an unreachable node, set ``talos_fail_on_drift``.\n\
        8. Run ``validate`` and then ``plan``. Each refusal names its remedy, and\
        \ the plan names the pods that will restart.\n9. Run ``site`` once. Commit\
        \ the new ``.gitignore`` files and the changes in ``gitops/``.\n\n\"Breaking\
        \ Changes\" has the other new refusals, each with its remedy.\n"
      security_fixes:
        - Backup and restore - A bootstrap token or a published CA that a rotation
          had replaced is removed again after a snapshot has brought it back.
        - Contracts - When the contract is raised, the new form of a patch that Git
          ignores is ignored too.
        - Credentials - A reader's talosconfig can read the bootstrap token and the
          inline manifests, with any Secrets in them, so it is no longer issued by
          default. If you gave one to someone who must not have those, rotate ``talos_ca``
          and ``tokens``, and replace the Secrets.
        - Inventory - A host whose name is a path is refused. Its config was written
          outside ``out/``.
        - Output - A YAML error no longer prints a value that starts with ``!``.
        - Rotation - A rotation of ``talos_ca`` restarts apid, which ends connections
          that were opened with an old certificate.
        - Rotation - The playbook ``rotate`` no longer succeeds after only finishing
          an earlier rotation when it was asked for another.
        - Secrets - A value from Vault or SOPS is also masked where a variable's template
          makes it the key of a mapping.
        - Secrets - Git ignores each plain secret file before it is written. The next
          run adds the rules for existing files, and warns of one that Git tracks.
          Commit the new ``.gitignore`` files, and copy an ignored patch to every
          checkout or encrypt it.
        - Secrets - Plans and messages hide values from Ansible Vault as they do those
          from SOPS, also when a variable or a template brings them in, and after
          their patch is deleted.
    fragments:
      - address-changes-and-encryption.yml
      - adopt-and-imports.yml
      - artifacts-and-chart-downloads.yml
      - awx-templates-and-credentials.yml
      - boot-slots-and-rollback.yml
      - bootstrap-manifests.yml
      - changed-hosts.yml
      - cilium-changes.yml
      - clearer-messages.yml
      - config-changes-take-effect.yml
      - contract-move.yml
      - controller-requirements.yml
      - diagnose-and-status.yml
      - etcd-defrag.yml
      - faster-runs.yml
      - fewer-processes-for-shared-changes.yml
      - fleets.yml
      - flux-and-argo-cd-fixes.yml
      - guards-and-drain-order.yml
      - init-and-discover.yml
      - install-checks.yml
      - inventory-checks.yml
      - ipv6-and-dual-stack.yml
      - known-risks-and-version-checks.yml
      - limits-for-hosts-and-files.yml
      - linear-growth.yml
      - longhorn-safety.yml
      - maintenance-windows-and-pause.yml
      - merged-modules.yml
      - plan-carries-on.yml
      - reader-credentials.yml
      - record-format-2.yml
      - refuse-data-loss.yml
      - refuse-harmful-patches.yml
      - rehearsal-and-conformance.yml
      - release-0.2.0.yml
      - remove-talos-argocd-enabled.yml
      - restore-keeps-data.yml
      - rook-ceph-and-filesystem-presets.yml
      - run-hooks.yml
      - secret-rotation.yml
      - secrets-in-git-and-output.yml
      - shutdown-and-startup.yml
      - sorted-manual.yml
      - status-wording.yml
      - talos-1.13-and-1.14.yml
      - talosctl-download.yml
      - upgrade-routes.yml
      - validate-without-keys.yml
      - vip-hand-over.yml
    release_date: '2027-01-02'
