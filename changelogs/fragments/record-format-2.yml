---
bugfixes:
  - >-
    Operations - A read that the API server answers with 429 is tried again.
  - >-
    Operations - The Lease is renewed for as long as the run lives, also during hooks, Helm tasks and pauses.
  - >-
    Operations - The cluster record holds 5,000 nodes. It used to outgrow its ConfigMap at about 1,400, in the middle of
    a run.
  - >-
    Operations - A task no longer goes on writing after its run was killed.
minor_changes:
  - >-
    Operations - The playbooks ``discover``, ``rollback``, ``shutdown``, ``startup``, ``replace_disk`` and ``destroy``
    are new.
  - >-
    Operations - A run on the same machine no longer waits for the Lease of one that was killed.
major_changes:
  - >-
    Operations - Every operation runs on one engine. Each prints a numbered plan before it asks for a confirmation, and
    check mode makes the same checks as a real run.
breaking_changes:
  - >-
    Operations - The cluster record has format 2. The first run that writes migrates it, also in the middle of an
    operation. Earlier releases refuse it from then on, so upgrade the collection in every checkout and execution
    environment together. In a node's entry, ``restore`` is now ``journal``. ``out/destroyed`` becomes a part of
    ``out/journal.json``.
