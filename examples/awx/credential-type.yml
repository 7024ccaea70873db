---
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
