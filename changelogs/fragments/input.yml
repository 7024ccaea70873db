---
minor_changes:
  - "``talos_patches`` takes a single patch without a list, and the name of a cluster may be a number."
  - A variable of the wrong type or form is explained with an example.
  - An error in a patch names the file's own line, and the talosctl that a newer kind or key needs.
  - An indented tag in a ``.j2`` patch is explained when it breaks the YAML, and gets a warning when it shifts a line.
bugfixes:
  - Every host gets its variables by Ansible's precedence. A role's default no longer beats another host's own value.
  - >-
    Files and disks that would fail each boot are refused, and so are the flags that Talos reserves for etcd, the
    kubelet and kube-proxy.
  - A virtual IP document on a worker is refused.
  - New disk encryption or a new role for a running node is refused once, with its true cause.
  - The key of a taint or a selector is no longer hidden as a secret.
  - >-
    The import from talhelper reads a patch file that is named without ``@``, and names and leaves out the nested keys
    that talhelper drops.
security_fixes:
  - A host whose name is a path is refused. Its config was written outside ``out/``.
  - A YAML error no longer prints a value that starts with ``!``.
