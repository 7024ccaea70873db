---
minor_changes:
  - The variable ``talos_proxy`` carries all connections to a cluster through a SOCKS5 or HTTP proxy, such as ``ssh -D``.
  - A controller with macOS can use every talosctl for upgrades, since secrets go through named pipes there. This has
    been tested only on a Linux without ``/proc``.
  - The controller needs python-socks. Install ``requirements.txt`` again, or rebuild your execution environment.
bugfixes:
  - A Python without CAs of its own, such as python.org's for macOS, uses those in ``/etc/ssl/cert.pem`` for downloads.
  - On a file system that ignores case, a host or group no longer gets the patches of a folder in another case.
