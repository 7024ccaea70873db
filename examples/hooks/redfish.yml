---
# For talos_power_on_tasks: have the machine's BMC switch it on. It needs the collection community.general.
#
#   bmc_address                 The BMC's name as in its certificate, with a port unless that is 443
#   bmc_username, bmc_password  An account that may control the power
#   bmc_ca_path                 The certificate of the BMC's CA, or its own if it is self-signed (the system's CAs)
#   bmc_system_id               Which of the BMC's systems, if it has several
- name: Switch the machine on
  community.general.redfish_command:
    category: Systems
    # It does nothing to a machine that is on, as one that is still in its firmware may be.
    command: PowerOn
    baseuri: "{{ bmc_address }}"
    resource_id: "{{ bmc_system_id | default(omit) }}"
    username: "{{ bmc_username }}"
    password: "{{ bmc_password }}"
    # By default, the module sends the password to whoever answers.
    validate_certs: true
    ca_path: "{{ bmc_ca_path | default(omit) }}"
    timeout: 30
