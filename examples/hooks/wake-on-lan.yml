---
# For talos_power_on_tasks: send a magic packet to each of the machine's network cards. It needs the collection
# community.general. Nothing answers such a packet, so only startup's wait tells whether it has worked.
#
#   wol_broadcast  The broadcast address of the machine's subnet (255.255.255.255, which no router forwards)
#   wol_port       The UDP port (9)
- name: Require a MAC address
  ansible.builtin.assert:
    that: talos_mac_addresses | length > 0
    fail_msg: No MAC address of {{ inventory_hostname }} is known. Set talos_machine_mac for it.
    quiet: true

- name: Wake the machine
  community.general.wakeonlan:
    mac: "{{ item }}"
    broadcast: "{{ wol_broadcast | default('255.255.255.255') }}"
    port: "{{ wol_port | default(9) }}"
  loop: "{{ talos_mac_addresses }}"
