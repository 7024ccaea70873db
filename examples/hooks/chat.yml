---
# For talos_finish_tasks: post how the run has ended. A good backup, or a good run that changed nothing, posts nothing.
#
#   chat_webhook_url  An incoming webhook that takes Slack's format, as Mattermost and Rocket.Chat do. It is a secret
- name: Tell the chat
  when:
    - not talos_result.check_mode
    - talos_result.outcome != 'succeeded' or (talos_result.changed and talos_result.playbook != 'backup')
  block:
    - name: Post the summary
      ansible.builtin.uri:
        url: "{{ chat_webhook_url | trim }}"
        method: POST
        body_format: json
        body:
          # Slack takes these three characters for markup.
          text: "{{ talos_result.summary | replace('&', '&amp;') | replace('<', '&lt;') | replace('>', '&gt;') }}"
        status_code: [200, 204]
      register: _chat_posted
      retries: 2
      delay: 2
      ignore_errors: true
      no_log: true

    # The module's own message may quote the URL.
    - name: Fail if the message was not delivered
      ansible.builtin.fail:
        msg: >-
          The chat message was not delivered. The HTTP status is {{ _chat_posted.status | default(-1) }}.
          For -1, check chat_webhook_url and the server's certificate.
      when: _chat_posted is failed
