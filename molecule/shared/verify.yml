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

    - name: The GitOps controller owns Cilium
      vars:
        controller: "{{ talos_gitops | default('argocd', true) | lower }}"
      when:
        - inventory_hostname in plan.delegates
        - controller != 'none'
        - talos_cni | default('cilium', true) | lower == 'cilium'
      block:
        - name: Find the kubeconfig
          bronze.talos.talos_credentials:
            admin_files: true
          check_mode: true
          register: configs

        - name: Check Argo CD
          when: controller == 'argocd'
          block:
            - name: Read the Application
              kubernetes.core.k8s_info:
                kubeconfig: "{{ configs.kubeconfig }}"
                api_version: argoproj.io/v1alpha1
                kind: Application
                name: cilium
                namespace: "{{ talos_argocd_namespace | default('argocd', true) }}"
              delegate_to: localhost
              register: application

            - name: The Application is Synced and Healthy
              ansible.builtin.assert:
                that:
                  - application.resources[0].status.sync.status == 'Synced'
                  - application.resources[0].status.health.status == 'Healthy'
                quiet: true

        - name: Check Flux
          when: controller == 'flux'
          block:
            - name: Read the HelmRelease
              kubernetes.core.k8s_info:
                kubeconfig: "{{ configs.kubeconfig }}"
                api_version: helm.toolkit.fluxcd.io/v2
                kind: HelmRelease
                name: cilium
                namespace: "{{ talos_flux_namespace | default('flux-system', true) }}"
              delegate_to: localhost
              register: release

            - name: The HelmRelease is Ready
              vars:
                ready: "{{ release.resources[0].status.conditions | selectattr('type', '==', 'Ready') | first }}"
              ansible.builtin.assert:
                that:
                  - ready.status == 'True'
                  - release.resources[0].status.observedGeneration == release.resources[0].metadata.generation
                quiet: true
