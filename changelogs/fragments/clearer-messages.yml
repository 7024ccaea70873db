---
bugfixes:
  - >-
    Output - The report of a bug names the collection's line that failed. ``-vvv`` and
    ``ANSIBLE_DISPLAY_TRACEBACK=error`` show its traceback, with secrets masked.
  - >-
    Output - Output shows the user ``git`` of a URL such as ``ssh://git@host/repository``. Any other user, and every
    password, stays hidden.
  - >-
    Output - The key of a taint or a selector is no longer hidden as a secret.
  - >-
    Output - The recaps of ``site`` and ``upgrade`` count a change for the node that it was made to, and not for the
    first control plane. The beginning and the end of a node's maintenance, the image pull and the snapshot are no
    changes.
minor_changes:
  - >-
    Output - The refusal for a missing secrets bundle also names the playbook ``secrets``, which creates the bundle
    without any machine.
  - >-
    Output - A wait for the Kubernetes API names the failing checks of ``/readyz`` in one line.
  - >-
    Output - A wait for a joining etcd member says that it is still a learner.
  - >-
    Output - A broken pipe on the Talos API is reported as a possible refusal of the client certificate. A rotation
    tries the certificate again.
  - >-
    Output - The callback ``bronze.talos.progress`` gives short output, with each error once.
  - >-
    Output - A run that gives up a wait, or gets no answer from a node or the Kubernetes API, ends with the findings of
    a diagnosis.
  - >-
    Output - Messages name commands that can be pasted, with the run's own inventory, limit and Vault options.
security_fixes:
  - >-
    Output - A YAML error no longer prints a value that starts with ``!``.
