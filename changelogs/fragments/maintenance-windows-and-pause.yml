---
bugfixes:
  - >-
    Windows - After ``talos_window_end``, an interrupted node that has not gone down is returned to service instead of
    rebooted.
breaking_changes:
  - >-
    Windows - A ``talos_window_end`` of the form ``HH:MM`` is refused if it is more than 12 hours ahead. Give the date
    too.
minor_changes:
  - >-
    Windows - The variable ``talos_windows`` is new. It holds recurring maintenance windows, and a node begins only if
    the durations seen so far say that it will end inside one. ``talos_allow=outside_window`` exempts one run.
  - >-
    Windows - The playbook ``pause`` is new. It stops the run that is at work after the nodes that it has begun, and
    keeps later runs from beginning any until ``talos_paused=false`` lifts it. ``talos_allow=while_paused`` exempts one
    run.
  - >-
    Windows - After ``talos_window_end`` a run warns once, and no longer for each node.
