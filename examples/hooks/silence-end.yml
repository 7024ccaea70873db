---
# For talos_finish_tasks, with silence.yml. After a failure, the alerts come through at once.
- name: End the silences of this run
  ansible.builtin.uri:
    url: "{{ _host.alertmanager_url | trim('/') }}/api/v2/silence/{{ _host._silence_id }}"
    method: DELETE
    headers: "{{ {'Authorization': 'Bearer ' ~ _host.alertmanager_token | trim} if 'alertmanager_token' in _host else {} }}"
    timeout: 10
  loop: >-
    {{ groups.all | map('extract', hostvars) | selectattr('_silence_id', 'defined')
       | unique(attribute='_silence_id') | map(attribute='inventory_hostname') }}
  vars:
    _host: "{{ hostvars[item] }}"
  when: talos_result.outcome in ['failed', 'refused']
  register: _silences_ended
  ignore_errors: true
  no_log: true
