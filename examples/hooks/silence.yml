---
# For talos_before_node_tasks: silence the alerts of this node's cluster in Alertmanager.
# The silence is short and each wave renews it, so that of a killed run lapses. An error never stops the rollout.
#
#   alertmanager_url       Such as https://alertmanager.example.com
#   alertmanager_token     A bearer token, if it needs one
#   alertmanager_minutes   How long one node's maintenance may take before alerts come through (30)
#   alertmanager_matchers  What to silence (alerts whose label `cluster` has the cluster's name, except Watchdog)
- name: Silence the cluster's alerts
  run_once: true
  when: not ansible_check_mode
  vars:
    _headers: "{{ {'Authorization': 'Bearer ' ~ alertmanager_token | trim} if alertmanager_token is defined else {} }}"
    _minutes: "{{ _silence_minutes | default(alertmanager_minutes) | default(30) }}"
    _matchers:
      - {name: cluster, value: "{{ talos_cluster_name | string }}", isRegex: false}
      # A dead man's switch pages when this alert stops coming.
      - {name: alertname, value: Watchdog, isRegex: false, isEqual: false}
  block:
    - name: Read the silence of the previous wave
      ansible.builtin.uri:
        url: "{{ alertmanager_url | trim('/') }}/api/v2/silence/{{ _silence_id }}"
        headers: "{{ _headers }}"
        timeout: 10
      when: _silence_id is defined
      register: _silence_found
      ignore_errors: true
      no_log: true

    - name: Create or renew the silence
      ansible.builtin.uri:
        url: "{{ alertmanager_url | trim('/') }}/api/v2/silences"
        method: POST
        headers: "{{ _headers }}"
        body_format: json
        body:
          # With the same ID and start, Alertmanager changes the silence and does not add another.
          id: "{{ _silence_found.json.id | default('') }}"
          startsAt: "{{ _silence_found.json.startsAt | default(now(utc=true, fmt='%FT%TZ')) }}"
          endsAt: "{{ '%FT%TZ' | strftime(now().timestamp() + _minutes | float * 60, utc=true) }}"
          matchers: "{{ alertmanager_matchers | default(_matchers) }}"
          createdBy: bronze.talos
          comment: Node maintenance in {{ talos_cluster_name }}
        timeout: 10
      register: _silence_sent
      ignore_errors: true
      no_log: true

    - name: Remember the silence
      ansible.builtin.set_fact:
        _silence_id: "{{ _silence_sent.json.silenceID }}"
      when: _silence_sent.json.silenceID is defined

    - name: Say that the silence was not set
      ansible.builtin.debug:
        msg: >-
          The rollout goes on without this silence. The HTTP status is {{ _silence_sent.status | default(-1) }}.
          For -1, check alertmanager_url and the server's certificate.
      when: _silence_sent.json.silenceID is undefined
