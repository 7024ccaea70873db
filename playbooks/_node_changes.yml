---
# The last part of site.yml. One task on a cluster's delegate works on all of its nodes, and Ansible would count the
# change for the delegate. This play counts it for the nodes that changed, and has no host in a run that changed none.
- name: Count each change for the node that it was made to
  hosts: "{{ (_reconfigured + _labelled + _certified + _registered) | unique }}"
  gather_facts: false
  strategy: linear
  vars:
    _delegates: "{{ hostvars.localhost._talos_run.delegates | default([]) | map('extract', hostvars | default({})) }}"
    _reconfigured: >-
      {{ (_delegates | map(attribute='_cni_restore_kube_proxy.changed_hosts', default=[]) | flatten)
         + (_delegates | map(attribute='_cni_switch_kube_proxy.changed_hosts', default=[]) | flatten)
         + (_delegates | map(attribute='_gitops_hand_over.changed_hosts', default=[]) | flatten) }}
    _labelled: "{{ _delegates | map(attribute='_talos_metadata.changed_hosts', default=[]) | flatten }}"
    _certified: "{{ _delegates | map(attribute='_kubelet_certs_review.changed_hosts', default=[]) | flatten }}"
    _registered: "{{ _delegates | map(attribute='_storage_disks.changed_hosts', default=[]) | flatten }}"
  tasks:
    - name: Change the config for the CNI's hand-over or for kube-proxy
      ansible.builtin.assert: &count_as_changed
        that: true
        quiet: true
      when: inventory_hostname in _reconfigured
      changed_when: true

    - name: Label and taint the worker
      ansible.builtin.assert: *count_as_changed
      when: inventory_hostname in _labelled
      changed_when: true

    - name: Approve the kubelet's serving certificate
      ansible.builtin.assert: *count_as_changed
      when: inventory_hostname in _certified
      changed_when: true

    - name: Offer the data disk to Longhorn
      ansible.builtin.assert: *count_as_changed
      when: inventory_hostname in _registered
      changed_when: true
