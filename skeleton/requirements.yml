---
# On another machine, in CI or in AWX: ansible-galaxy collection install -r requirements.yml
collections:
  - name: kubernetes.core
    version: ">=6.4.0"

# bronze.talos is not on Ansible Galaxy, so never ask for it by name: you would get whatever somebody has published
# there under that name. Add one of these entries above, with the place where you keep it.
#
#  - name: https://git.example.com/you/bronze-talos.git
#    type: git
#    version: A_TAG_OR_COMMIT
#
#  - name: vendor/bronze-talos.tar.gz
#    type: file
