"""The words that an archive may show of a log or a message.

They are those of the findings, and the common ones in the errors of Talos, etcd, Kubernetes and the presets' systems.
Add a word if reports suffer from its absence, unless people use it as a password.
"""

WORDS = """
    abort aborting absent accept accepted accepts access accessor account acpi acquire acquired across action activate
    active activity add added adding addr address addresses addrs adj admission admissionregistration adopted advance
    advertise aes affinity after again agent aggregated aggregation aggregator ago agreement alarm alarms alert alias
    aliases all alloc allocatable allocated allocation allocator allotted allow allowed alpha already also amd64 among
    an analyze analyzer and anew annotation annotations announce anonymous another ansible answer answers any apf api
    apiapproval apid apiextensions apiregistration apis apiserver apiservices app application applied applier apply
    applying approval approve approves apps arch architecture are aren argo argocd argoproj args argument arguments
    arm64 armed arp array arrays artifact as ascend asked assign assigned assignments at attach attached attachment
    attempt attempting attempts attribute attributes audit auth authenticate authenticated authentication authority
    authorization authorize authorized authorizer authz auto autoregister availability available awaiting aware aws back
    backend backfill backfillfull background backing backoff backup backups bad balance balancer balancers base based
    batch bbolt be bearer became because becoming been before begin begun behavior behind belongs beta between bgp bin
    binary bind binding blank blob block blocked bmc board body bolt bond bookmark bool boot booted booting bootloader
    boots bootstrap bootstrapped bootstrapper bootstrapping both bound bounds bridge bring broken bronze bucket budget
    buffer build building built bundle burst burstable bus busy but by bytes ca cable cacert cache cacher caches caching
    cafile calculate calculating call called caller calling can canceled candidate cannot capabilities capability
    capacity case cast catchup caught caused causes cd cel ceph cert certificate certificates certificatesigningrequests
    certs cfg cgroup cgroupfs cgroups chacha chain chains chan change changed changes changing channel channelz chart
    check checked checking checkout checkpoint checks checksum cid cidata cidr cidrallocator cilium cipher claim class
    classes clean cleaned cleaning cleanup cli client clock clone close closed closing cloud cloudflare cloudprovider
    cluster clusterrole clusterrolebindings clusterroles clusters cmd cmdline cmux cni cnpg code codes collect
    collection column com comes command commit commits common compact compacted compaction compare comparison complete
    completed component concurrency concurrent condition conditions conf config configmap configmaps configs
    configuration configure configured configuring confirm conflict conflicting conformant conn connect connection
    connections connectivity consistency consistent console construct contain container containerd containers contains
    content contents context continuation continue contract control controller controllerrevisions controllers
    controlplane conversion convert converting coordination copy copying cordoned core coredns correct corrupt corrupted
    corruption cors cosi cost could couldn count cp cpu cpucfs cpumanager crash crashed crashing crashloop crd
    crdregistration creatable create created creating creation credential credentials creds cri crio critical crl
    cronjobs crt cryptographically csi csidrivers csinodes csistoragecapacities csr ctrl current custom customresource
    customresourcedefinitions cut cycle daemon daemons daemonset daemonsets damaged dangling data database date dates
    day days db dbus deadline debug decided decision decode decoding decommissioned decrypt decrypted decryption
    dedicated default defaults defined definition defrag defragment defragmented defragmenting degraded dek delegated
    delegator delete deleted deleting deletion deletor deliver denied dependencies dependency deployment deployments
    deprecated deprecation depth dereference derive desc describe description desired destination destroy destroyed
    destroying detach detail details detect detected determine dev device deviceclasses devicemanager devices dhcp
    diagnose diagnosis diagnostic diagnostics dial dialing did didn died diff differ different differs digest dir
    directory disable disabled disarm discovered discoveredvolumes discovery disk disks dispatch dist dmesg dns do does
    doesn doh domain domains done down downgrade downloading downtime dra drain drive driver drop dropping dst dual due
    duplicate durability duration during dynamic dynamiccertificates each earlier early ecdhe ecdsa effect efi efivarfs
    egress either elapsed elect elected election element embed embedded empty emulation enable enabled enabling encode
    encoder encoding encountered encrypt encrypted encryption end ended endpoint endpoints endpointslices enforce
    enforced engine enough enroll ensure ensuring entries entropy entry entrypoint env environment envvars eof ephemeral
    equinix err error errors established establishing etc etcd etcdmain etcdserver etcdserverpb eth ethernet ethtool
    evacuate evaluate evaluated evaluating evaluation evaluator event events ever every everything evict evicted
    eviction evicts evidence examined exceeded exceeds exclude excuse exec executable execute executing execution
    executor exempt exhausted exist existing exists exit exited exiting expansion expect expected expecting experimental
    expiration expired expires expiring explains export exported expression expressions ext extension extensions
    external extra extract factory fail failed failing fails failure fairness fallback fallen falling false family fast
    fatal fault faulted fdatasync fdinfo fe80 feature featuregate features fell fetch fetching few field fields fifo
    file files filesystem filesystems fileutil fills filter final finalizer finalizers find findings fingerprint finish
    finished fips firewalls first flag flags flagz flannel floating flow flowschemas flush flux folder folders follow
    follower following follows for forbidden force foreign forever format formatted forward forwarding found free
    freelist from frontend fs fsnotify full func function future garbage gate gates gateway gave gb gc gcm gcp generate
    generated generating generation generic get getter getting ghcr gi gib gid git github gitops give given gives global
    go gogc going golang gomaxprocs gone good goroutine goroutines got gotraceback gpt grace graceful grant gratuitous
    greater group groups grow growing grpc grub guaranteed gzip halts hand handle handled handler handlers handles
    handover handshake hang hangs happening hard hardware has hash hashes hashmap hasn have haven header headers health
    healthy healthz heard heartbeat heartbeats held helm help helpful here hetzner hex high higher hint hit hold holder
    holds hook horizontalpodautoscalers host hostname hosts hour hours http http2 https hugepages humanize hung id
    identifier identity if ignore ignored ignoring illegal image imagefs images imds img immediately immutable
    impersonating impersonation impersonator implement implemented imported in inactive include included includes
    including incoming incompatible inconsistent index inet4 inet6 inflight info information informer informers ingress
    ingressclasses init initial initialization initialize initialized initializing initrd inodes inotify input insecure
    install installed installer installing instance instances instead insufficient interceptor interface internal
    interrupted interval into invalid invalidation inventory invoker involved io ip ipaddresses ipallocator iptables
    ipv4 ipv6 is iscsi iscsid isn iso issue issuer it item items its itself job jobs join joined journal json just jwt
    kb kdf keepalive keeps kernel kexec key keys ki kib kill killed killing kind kms kmsg know known knows kube
    kubeconfig kubectl kubelet kubelets kubeprism kubernetes kuberuntime kubespan kustomization kustomize kv kvstore
    label labels lacks lan large last lasted lastindex lastterm latency latest launch layer leader leaders leadership
    learner learners lease leases least leave left leftover legacy length less let lets level lib lifecycle limit
    limiting limitranges limits line linearizable linearized lines lingering link linked links linux list listen
    listener listeners listening lister listing live liveness livez lo load loaded loader loading local localhost
    locality location locator lock locked locking log logger logging logical login logs logterm long longer longhorn
    look looking lookup loop lose lost low lower lvm mac machine machined machines machinestatus main maintenance make
    makes malformed managed manager mangle manifest manifests manual many map mapping mark marshal marshaling master
    masterleases match matched matches matching max may mb mds media mem member members membership memcache memory
    memorymanager menu merge merged merging message meta metadata metal metav method metric metrics mgr mi mib might
    migrate migration min minions minute minutes mirror misbehaving misconfigured mismatch misplaced miss missing mixed
    mkfs mlock mmap mnt mod mode modify modifying module modules mon monitor monitoring monitors more most mount mounted
    mounting mounts mountstatuses move moved moves moving ms msg mtu much multicast multipath multiple must mutating
    mutatingwebhookconfigurations mute mutex mvcc name named names nameservers namespace namespaces naming native
    nearfull nearly need needs negative net network networking networkpolicies never new newer next nft nftables nil no
    nobody nocloud node nodefs nodename nodes nodeshutdown non none nonstructuralschema normal nospace not nothing
    notified notify notifying now ntp nts null num number nvme obj object objects observed obtain occupying occurred oci
    of off offline offset ok old on once one ones online only oom oomparser open opened opening opentree operating
    operation operations operator ops option options or order original orphan orphaned os osd osdmap osds other
    otherwise out outdated output outputs over overlay overloaded ovf own owned owner packet page pair panic panicked
    param parameter parameters parent parse parsing part partition passed password patch path paths pause pci pcr pdb
    peer peering peers pem pending per percentage perform performing period periodic permanent permission permitted
    persisted persistence persistent persistentvolumeclaims persistentvolumes pg pgs phase physical pick pickfirst
    pickfirstleaf pid pidfd pids pipe pipeline pipelining pkg pki plain plane planes platform playbook please pleg
    plugin pluginmanager plugins pod podcidr poddisruptionbudgets podresources podruntime pods podtemplates pointer
    policies policy poll poly pool populate populating population populator port positive possibly post postgresql
    posting poststarthook poststarthooks power pre predate preempt preemption prefer preferred prefix prepare preparing
    present press pressure prevented previous previously primary priority priorityclasses prioritylevelconfigurations
    prism private probably probe probed prober probes probing problem problems process processing production profile
    profiles progress project projected projection promote promoted promotes properly protect proto provided provider
    proxy proxyfrom proxying public publickey publish published publisher pull pulled pulling pulls purge purpose put
    puts pv pvc qos qps qualified quantity query querying queue queues quorum quota raft rafthttp raid random range rate
    ratelimit rbac rbd rc re reach reached reaches read reader readiness reading readonly reads ready readyz real reason
    reasons rebalancing reboot rebuild rebuilding rebuilds rebuilt receive received recently reclaim recognized
    recommended reconcile reconciler reconciliation reconciling reconstruct record recovered recovering recovery
    recurring recursive redacted redundancy ref reference references reflector refresh refreshing refused register
    registered registering registration registries registry reinstall rejected rejections related release releases
    releasing reload reloading remaining remote removal remove removed removing rename render rendered renew renewal
    renewed renewing repair repairip replace replaced replica replicas replicaset replicasets replicated repo reported
    reporting reports repository request requested requestheader requesting requests required requires reservation
    reserved reset resetting resigning resolution resolv resolve resolver resolvers resolving resource resourceclaims
    resourceclaimtemplates resourcequotas resources resourceslices resp response rest restart restarted restarting
    restore restored restoring result resume retention retrieve retry retrying return returned returns reuse rev revert
    revision revoking right risk rlimit robustness role rolebindings roles roll rollback rook room root roots rotate
    rotating rotation round route routes routing row rpc rpctypes rsa rtt rule rules run runc runner running runs
    runtime runtimeclasses rw said salvage salvages same sampler sandbox sandboxd satisfied save saw says sbom scaled
    scaling schedulable schedule scheduled scheduler schedules scheduling schema schematic scheme scope score scratch
    scrub search seats seccomp second seconds secret secretbox secrets section sector secure securely security see seed
    seek seems seen sees selected selection selector self send sender sending sent separate sequence serializer series
    serve server servers service serviceaccounts servicecidr servicecidrs services serving session set setting settings
    setup severity sha shard sharded share shared shim short should shouldn show shows shut shutdown shutting siderolabs
    siderolink sig signal signature signed signing signs sigterm simple since single site size skew skip skipped
    skipping sleeping slice slices slot slots slow snap snapshot snapshots snapshotter sni so sock socket some somewhere
    sops sort source sources space span spec specified specify specifying specs spent src ssh ssl stacktrace stage
    staged stale stalled standard standby standbys start started starting starts startup stat state stateful statefulset
    statefulsets static staticpodstatus stats status statuscode statuses stay stays std stderr stdin stdout step steps
    still stop stopped stopping storage storageclasses store stored storing strategy stream streaming streams strict
    string structural structure sts stuck sub subject subjectaccessreviews subnet subresource succeeded succeeding
    success successful successfully such sufficient suffix suites sum summary supplemental support supported supports
    suspend suspended swap switch switched switches switchover symlink sync synced synchronised synchronization
    synchronous syncing system systemd table tables tag tail taint taints take takes talos talosconfig talosctl target
    task tasks tcp tcp4 teardown tearing tell template temporary term terminated termination terms test text than that
    the theirs them then there these they this those threshold thresholds throttling through throwaway tib tick ticks
    time timed timeout timeouts times timestamp timestatus tls tmpfs to together token tokens tolerate tolerations
    tombstone toml too took toolbox topology topologymanager torn total tpm trace traceutil tracing tracker tracking
    traffic transaction transform transformer transformers transition transport tree tries trigger triggered trim
    tripper true trust trustd trusted try trying ts ttl tuf tunnel turn twice two txn type typed types udev udevd udp
    udp4 udp6 uid uki umount unable unary unattached unattended unattendedinstallstatuses unauthorized unavailable
    uncordon under undersized undesired unexpected unexpectedly unfinished unfound unhandled unhealthy unicast
    unimplemented union unique unix unknown unless unmarshal unmarshaling unmarshalling unmet unmount unmounted
    unmounting unpack unpushed unreachable unread unreadable unready unrecognized unsafe unschedulable unsealed unstable
    unstructured unsupported until untolerated up update updated updates updating upgrade upstream url urls us usage use
    used user username using usr usually utc utf util uuid v3rpc valid validate validating validatingadmissionpolicy
    validatingadmissionpolicybindings validatingwebhookconfigurations validation validator value values var variable
    variables vars vault verb verification verified verifier verify version very veth via victims vip virt vlan vm
    volume volumeattachments volumeattributesclasses volumemanager volumes volumestatus vote voters votes vrf wait
    waited waiting waits wal wals want warn warning was wasn watch watchdog watched watcher watching wave we webhook
    websocket week what when where whether which while whitelist whole why wide will window wipe wiped wiping wire
    wireguard wiretype with within without won work worker workers workload would wouldn write writer writers writes
    writing written wrong xfs xml yaml yet you zero zstd zswap
"""
