---
- name: Prepare for Linkerd, and keep its issuer valid
  when: talos_linkerd_version | default(none) is truthy
  block:
    - name: Provide the trust anchor and the issuer
      bronze.talos.linkerd:
        step: identity

    - name: Have Argo CD or Flux install the charts
      bronze.talos.linkerd:
        step: applications
