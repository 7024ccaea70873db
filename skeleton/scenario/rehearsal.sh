# The steps of `molecule test`. They all meet the same simulated machines, so add your own, such as an upgrade.
set -eu
: "${LAB_REHEARSAL:?this script would change real machines; run it with molecule test}"
# Anybody can set that variable. This fails unless the rehearsal and its isolation are there.
lab rehearse . -- true

ansible-playbook site.yml
ansible-playbook bronze.talos.plan -e talos_fail_on_drift=true
ansible-playbook bronze.talos.status -e talos_fail_on_unhealthy=true
