---
# For talos_after_backup_tasks: upload the snapshot to S3. It needs the collection amazon.aws, and boto3 in Ansible's
# Python. Nothing is ever deleted, so give the bucket a lifecycle rule.
#
#   s3_bucket                     A bucket that exists
#   s3_endpoint_url               For a server other than AWS's
#   s3_access_key, s3_secret_key  Without them boto3 finds its own, as in AWS_ACCESS_KEY_ID
- name: Refuse to upload a snapshot that is not encrypted
  ansible.builtin.assert:
    that: talos_snapshot_file.endswith('.age')
    fail_msg: A snapshot has most of the cluster's objects in the clear. Set talos_backup_recipients.
    quiet: true

- name: Upload the snapshot
  amazon.aws.s3_object:
    mode: put
    src: "{{ talos_snapshot_file }}"
    bucket: "{{ s3_bucket }}"
    object: "{{ talos_cluster_name }}/{{ talos_snapshot_file | basename }}"
    metadata:
      sha256: "{{ talos_snapshot_checksum }}"
    endpoint_url: "{{ s3_endpoint_url | default(omit) }}"
    access_key: "{{ s3_access_key | trim if s3_access_key is defined else omit }}"
    secret_key: "{{ s3_secret_key | trim if s3_secret_key is defined else omit }}"
    # Not every server has ACLs or encryption of its own, and the file is encrypted already.
    permission: []
    encrypt: false
  register: _s3_uploaded
  ignore_errors: true
  # The result has a signed URL, with which anyone can download the snapshot.
  no_log: true

- name: Fail if the snapshot was not uploaded
  ansible.builtin.fail:
    msg: "{{ _s3_uploaded.msg }}"
  when: _s3_uploaded is failed
