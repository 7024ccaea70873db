---
minor_changes:
  - >-
    The storage preset ``filesystem`` mounts a data disk at ``/var/mnt/local-path-provisioner``. An operation that
    would erase its data or leave it out of reach needs ``local_data``. This also holds for a user volume of that name
    from your own patch, when you remove its node or take it out of the config.
