major_changes:
  - talosctl and helm need not be installed. Each node and job gets a talosctl that fits, from anywhere on ``PATH``, the cache, or
    one download that is checked against the release's checksums. helm is downloaded in the same way if ``PATH`` has none.
    Nothing is downloaded for a job that a program at hand can do.
minor_changes:
  - The new variables ``talos_talosctl_repo`` and ``talos_helm_repo`` name mirrors, and ``talos_talosctl`` names one talosctl for everything.
  - If ``PATH`` has several versions of talosctl, the one nearest to a node's ``talos_version`` is used, and no longer the first. Set
    ``talos_talosctl`` to keep using one, such as a wrapper script.
  - Forks share one download of a chart, and a run with a read-only home keeps its charts in Ansible's temporary folder.
bugfixes:
  - Secrets are generated only with talosctl 1.12 or later. An older one made the task fail, and left unused keys in a file named ``-``.
  - Whether an empty list of search domains is kept in a config now follows the node's ``talos_version``, and not the version of talosctl.
    If a patch sets such a list and your talosctl had another minor version than the node, ``plan`` may show that difference once.
removed_features:
  - The lab has no command ``lab talosctl`` and no folder ``lab/bin`` any more, since playbooks download the right client from the lab.
    Delete the command from your scripts. To call simulated machines by hand, use any talosctl.
