# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_tags
short_description: Fail when tags leave nothing of a playbook to run
description:
  - The collection's playbooks have no tags, so C(--tags) skips all of their tasks, and Ansible calls that a success.
  - This module fails in that case, if the playbook was named on the command line. If a playbook of your own imports
    it, the tags may be meant for your other tasks, so it only warns.
  - Tags that you put on C(import_playbook) work as usual.
author: The bronze.talos maintainers (!UNKNOWN)
extends_documentation_fragment: bronze.talos._common.internal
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
"""
