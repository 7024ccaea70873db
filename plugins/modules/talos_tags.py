# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_tags
short_description: Fail when tags leave nothing of a playbook to run
description:
  - When C(--tags) skips all tasks of a playbook, Ansible calls that a success.
  - This module fails in that case, and for a misspelt stage. If a playbook of your own has more than the import, the
    tags may be meant for your other tasks, so it only warns that nothing ran.
  - Tags that you put on C(import_playbook) work as usual.
author: The bronze.talos maintainers (!UNKNOWN)
extends_documentation_fragment: bronze.talos._common.internal
options:
  stages:
    description: The tags of the playbook's stages, if it has any.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Make sure that the tags select this playbook
  bronze.talos.talos_tags:
  run_once: true
  tags: always
"""

RETURN = r"""
selected:
  description: Whether the playbook's other tasks run.
  type: bool
  returned: always
stages:
  description: The stages that run.
  type: list
  elements: str
  returned: always
"""
