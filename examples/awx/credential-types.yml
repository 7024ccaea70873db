---
# Each secret has a type of its own, because AWX cannot add a field to a type that is in use.
Talos secrets bundle:
  inputs:
    fields:
      - id: bundle
        label: Content of secrets.yaml
        type: string
        secret: true
        multiline: true
    required: [bundle]
  injectors:
    extra_vars:
      talos_secrets: "{{ bundle }}"

SOPS age key:
  inputs:
    fields:
      - id: key
        label: Content of the age key file
        type: string
        secret: true
        multiline: true
    required: [key]
  injectors:
    file:
      template: "{{ key }}"
    env:
      SOPS_AGE_KEY_FILE: "{{ tower.filename }}"

Talos snapshot key:
  inputs:
    fields:
      - id: key
        label: The private age or SSH key that decrypts snapshots
        type: string
        secret: true
        multiline: true
    required: [key]
  injectors:
    extra_vars:
      talos_backup_identity: "{{ key }}"

Linkerd trust anchor:
  inputs:
    fields:
      - id: anchor
        label: Content of linkerd-trust-anchor.pem
        type: string
        secret: true
        multiline: true
    required: [anchor]
  injectors:
    extra_vars:
      talos_linkerd_trust_anchor: "{{ anchor }}"
