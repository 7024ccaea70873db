---
minor_changes:
  - The variable ``talos_windows`` is new. It holds recurring maintenance windows, and a node begins only if the durations
    seen so far say that it will end inside one. ``talos_allow=outside_window`` exempts one run.
  - The playbook ``pause`` is new. It stops the run that is at work after the nodes that it has begun, and keeps later runs
    from beginning any until ``talos_paused=false`` lifts it. ``talos_allow=while_paused`` exempts one run.
  - After ``talos_window_end`` a run warns once, and no longer for each node.
  - The controller needs the Python packages ``cronsim`` and ``tzdata``. Install ``requirements.txt`` again.
