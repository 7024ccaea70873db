"""A patch with secrets in it, and the search for those and the secrets bundle in what a run leaves behind."""

import re
import tarfile
import zipfile
from base64 import b64decode
from contextlib import suppress
from urllib.parse import unquote_plus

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


def unpack(path):
    """An archive's files by name, without its top folder."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    else:
        with tarfile.open(path) as archive:
            files = {member.name: archive.extractfile(member).read() for member in archive}
    return {name.partition("/")[2]: content.decode() for name, content in files.items()}


def readings_of(text, depth=2):
    """The text, and all that decoding its parts gives: base64 at any offset, hex, URL quoting and lists of bytes."""
    found = [unquote_plus(text), text.replace("\\", "")]
    for run in set(re.findall(r"[\w+/-]{12,}", text, re.ASCII)):
        standard = run.replace("-", "+").replace("_", "/")
        for rest in (standard[skip:] for skip in range(4)):
            found.append(b64decode(rest + "A" * (-len(rest) % 4)).decode("latin-1"))
    for run in re.findall(r"(?i)(?:[\da-f]{2}){8,}", text):
        found.append(bytes.fromhex(run).decode("latin-1"))
    for run in re.findall(r"(?:\b\d{2,3} ){8,}\d+", text):
        with suppress(ValueError):
            found.append(bytes(map(int, run.split())).decode("latin-1"))
    decoded = "\n".join(found[2:])
    return "\n".join([text, *found[:2], readings_of(decoded, depth - 1) if depth > 1 else decoded])


def leaks_in(files, secrets):
    """The files that hold each of these named secrets in any encoding, in their name or their text."""
    texts = {name: readings_of(f"{name}\n{text}").lower() for name, text in files.items()}
    found = {kind: [name for name, text in texts.items() if secret.lower() in text] for kind, secret in secrets.items()}
    return {kind: names for kind, names in found.items() if names}
