"""A patch with secrets in it, and the search for those and the secrets bundle in what a run leaves behind."""

import yaml

SECRET_PATCH = """\
machine:
  registries:
    config:
      registry.example: {auth: {username: robot, password: %s}}
cluster:
  inlineManifests:
    - name: own
      contents: |
        apiVersion: v1
        kind: Secret
        metadata: {name: own, namespace: default}
        stringData: {anything: %s}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: own, namespace: default}
        data: {literal: "{{ .Values.x }} ${HOST}"}
"""


def assert_no_secret_escaped(project, run):
    bundle = project.cluster_dir / "secrets.yaml"
    keys = yaml.safe_load(bundle.read_text()) if bundle.exists() else {}
    secrets = [
        "MARKER",
        *(pair["key"][60:100] for pair in keys.get("certs", {}).values()),
        *keys.get("secrets", {}).values(),
    ]
    leftovers = [
        path.read_text(errors="replace")
        for top in (project.home, project.temporary)
        for path in top.rglob("*")
        if path.is_file()
    ]
    assert not [secret for secret in secrets for text in (run.output, *leftovers) if secret in text]
    assert not (project.home / ".talos").exists()
    assert not (project.home / ".kube").exists()
