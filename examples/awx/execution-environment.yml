---
# Put the collection's tarball beside this file, then: ansible-builder build --tag bronze-talos
version: 3
images:
  base_image:
    name: fedora:42
dependencies:
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: collections/bronze-talos-0.2.0.tar.gz
        type: file
      # For inventories that read files under SOPS with its lookup or vars plugin.
      - name: community.sops
additional_build_files:
  - src: bronze-talos-0.2.0.tar.gz
    dest: collections
  - src: install-programs.sh
    dest: scripts
additional_build_steps:
  prepend_base:
    - RUN dnf install --assumeyes python3 git-core tar gzip && dnf clean all
  append_final:
    - COPY _build/scripts/install-programs.sh /tmp/
    - RUN bash /tmp/install-programs.sh && rm /tmp/install-programs.sh
    # ansible-runner replaces the stdout callback with its own, which extends the one that this variable names.
    - ENV ORIGINAL_STDOUT_CALLBACK=bronze.talos.progress
