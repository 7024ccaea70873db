---
# In a play that takes one cluster at a time: that cluster's hosts, of which the first is its delegate.
_run_nodes: "{{ hostvars.localhost._talos_run.batches | select('contains', inventory_hostname) | first }}"
_run_position: "{{ hostvars.localhost._talos_run.batches.index(_run_nodes) }}"
# The names of the clusters that come after it, and have work.
_run_later: >-
  {{ hostvars.localhost._talos_run.clusters[_run_position + 1:]
     | reject('in', hostvars.localhost._talos_run.idle | default([])) | list }}
# A host leaves the batch without a failure of its own if its hook cannot reach the machine that it delegates to, or if
# a task with run_once fails on another host.
_run_lost: "{{ _run_nodes | difference(ansible_play_batch) }}"
