---
bugfixes:
  - Output shows the user ``git`` of a URL such as ``ssh://git@host/repository``. Any other user, and every password, stays hidden.
