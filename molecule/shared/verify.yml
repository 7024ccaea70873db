---
# This only reads, and knows nothing of the lab: ansible-playbook -i inventory.yml molecule/shared/verify.yml
- name: Verify the clusters
  hosts: talos_*
  gather_facts: false
  strategy: linear
  tasks:
    - name: Compare them with the inventory
      bronze.talos.talos_plan:
      check_mode: true
      run_once: true
      register: plan

    - name: Nothing differs
      ansible.builtin.assert:
        that: not plan.differs
        quiet: true
      run_once: true

    - name: Read the nodes
      bronze.talos.talos_info:
      run_once: true
      register: info

    - name: The node serves, on the wanted versions
      vars:
        node: "{{ info.clusters[talos_cluster_name].nodes | selectattr('host', '==', inventory_hostname) | first }}"
      ansible.builtin.assert:
        that:
          - node.stage == 'running' and node.ready and node.service == 'in-service'
          - node.talos.lstrip('v') == talos_version.lstrip('v')
          - node.kubernetes.lstrip('v') == talos_kubernetes_version.lstrip('v')
          - node.role == 'worker' or node.etcd in ['leader', 'follower']
        quiet: true

    - name: Check the disk's registration
      bronze.talos.longhorn_disk_register:
      check_mode: true
      when: talos_storage_preset is defined
      register: disk
      failed_when: disk is failed or disk is changed

    - name: Argo CD owns Cilium
      when:
        - inventory_hostname in plan.delegates
        - talos_gitops | default('argocd') == 'argocd'
        - talos_cni | default('cilium') == 'cilium'
      block:
        - name: Find the kubeconfig
          bronze.talos.talos_credentials:
            admin_files: true
          check_mode: true
          register: configs

        - name: Read its Application
          kubernetes.core.k8s_info:
            kubeconfig: "{{ configs.kubeconfig }}"
            api_version: argoproj.io/v1alpha1
            kind: Application
            name: cilium
            namespace: "{{ talos_argocd_namespace | default('argocd') }}"
          delegate_to: localhost
          register: application

        - name: It is Synced and Healthy
          ansible.builtin.assert:
            that:
              - application.resources[0].status.sync.status == 'Synced'
              - application.resources[0].status.health.status == 'Healthy'
            quiet: true
