---
bugfixes:
  - >-
    Controller - On an ansible-core older than 2.19, playbooks, modules, filters and the callback say which version they
    need, instead of crashing.
  - >-
    Controller - talosctl is given no proxy, a difference between clocks is named, and slow work may take
    ``talos_wait_timeout``.
  - >-
    Controller - A Python library that is too old is named, with the version needed.
minor_changes:
  - >-
    Controller - The variable ``talos_proxy`` carries all connections to a cluster through a SOCKS5 or HTTP proxy, such
    as ``ssh -D``.
  - >-
    Controller - A controller with macOS can use every talosctl for upgrades, since secrets go through named pipes
    there. This has been tested only on a Linux without ``/proc``.
breaking_changes:
  - >-
    Controller - The collection needs ``kubernetes.core`` 6.4.0 or later.
  - >-
    Controller - The Ansible controller needs the Python packages PyNaCl, python-socks, cronsim, tzdata and
    prometheus-client. Install ``requirements.txt`` again, or rebuild your execution environment.
