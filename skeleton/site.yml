---
# `ansible-playbook site.yml --check` shows the plan, and `ansible-playbook site.yml` carries it out.
# Your own plays can follow this one.
- name: Make the clusters match the inventory
  ansible.builtin.import_playbook: bronze.talos.site
