---
bugfixes:
  - On Talos 1.14, a rotation of ``etcd_ca`` timed out in its last check, because etcd serves only gRPC on port 2379 there.
    Run ``rotate`` again to finish such a rotation.
