---
- name: Install the controller from its verified chart
  kubernetes.core.helm:
    binary_path: "{{ _gitops_controller.helm.binary_path }}"
    chart_ref: "{{ _gitops_controller.helm.chart_ref }}"
    release_name: "{{ _gitops_controller.helm.release_name }}"
    release_namespace: "{{ _gitops_controller.helm.release_namespace }}"
    create_namespace: true
    values_files: "{{ _gitops_controller.helm.values_files }}"
    timeout: "{{ _gitops_controller.helm.timeout }}"
  environment: "{{ _gitops_controller.helm_environment }}"
  delegate_to: localhost
  become: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  # Its result repeats the values. The next task tells of a failure without them.
  no_log: true
  failed_when: false
  register: _gitops_helm

- name: Confirm that the cluster has the release
  bronze.talos.gitops:
    step: verify_install
    helm_message: "{{ _gitops_helm.msg | default(omit) }}"

- name: Apply the manifests in bootstrap/ that needed the controller's CRDs
  bronze.talos.gitops:
    step: bootstrap
