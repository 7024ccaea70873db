---
minor_changes:
  - The role ``node_evacuate`` asks every guard through the new module ``node_guards``. ``longhorn_evacuate`` stays.
  - The roles ``node_evacuate`` and ``upgrade`` document and check their own variables.
