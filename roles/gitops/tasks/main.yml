---
- name: Export the releases
  bronze.talos.gitops:
    step: export

- name: Apply the manifests in bootstrap/
  bronze.talos.gitops:
    step: bootstrap

- name: Prepare to install the controller, if it is missing
  bronze.talos.gitops:
    step: prepare_install
  register: _gitops_controller

- name: Install the controller
  ansible.builtin.include_tasks: install.yml
  when: _gitops_controller.helm is defined

- name: Hand the CNI over to the controller
  bronze.talos.cni:
    step: hand_over
    nodes: "{{ _talos_targets | default(omit) }}"
  register: _gitops_hand_over

- name: Start the sync from Git
  bronze.talos.gitops:
    step: root
