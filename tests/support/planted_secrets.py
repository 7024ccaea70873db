"""A running cluster with a marker in every kind of secret.

The markers are words that a log may show, and that no pattern recognises. So only an allow-list keeps one out of a
config or an object, and only knowing it keeps it out of a log.
"""

import json
from base64 import b64encode
from textwrap import indent
from urllib.parse import quote

import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from ansible_collections.bronze.talos.plugins.module_utils._config.paths import leaves, show
from support.project import Project
from support.repository.sops import SopsKey

IN_CONFIGS = "registry luks manifest mapped file env kernel flag kubelet label extension vaulted sopsed inline former"
IN_KUBERNETES = "bootstrap git cilium secret podenv podarg annotation nodenote application termination"
IN_INPUTS = "argo longhorn proxy unapplied"
KINDS = f"{IN_CONFIGS} {IN_KUBERNETES} {IN_INPUTS}".split()
MARKERS = {kind: f"leader-{number}-gateway" for number, kind in enumerate(KINDS, 100)}
# Like a probe's output or a deleted Secret, this one is only ever quoted.
MARKERS["unknowable"] = "walnut-grove"
WIREGUARD = {name: b64encode(f"walnut {name} grove".ljust(32, ".").encode()).decode() for name in ("private", "shared")}
VAULT = VaultLib([("default", VaultSecret(b"open sesame"))])

PATCH = """
machine:
  registries: {config: {registry.example: {auth: {username: robot, password: %(registry)s}}}}
  systemDiskEncryption: {ephemeral: {provider: luks2, keys: [{slot: 0, static: {passphrase: %(luks)s}}]}}
  files: [{path: /var/etc/netrc, op: create, permissions: 0o600, content: "login me password %(file)s"}]
  env: {HARMLESS: %(env)s}
  nodeLabels: {rack: %(label)s}
  kubelet: {extraArgs: {provider-id: %(flag)s}, extraConfig: {providerID: %(kubelet)s}}
---
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: tailscale
environment: [LOGIN=%(extension)s]
"""
TUNNEL = """
machine:
  network:
    interfaces:
      - {interface: eth0, dhcp: true}
      - interface: wg0
        addresses: [10.9.0.1/24]
        wireguard: {privateKey: "%(private)s", peers: [{publicKey: "%(shared)s", allowedIPs: [10.9.0.0/24]}]}
"""
MANIFESTS = """
cluster:
  inlineManifests:
    - name: own
      contents: |
        {apiVersion: v1, kind: Secret, metadata: {name: own, namespace: default}, stringData: {a: %(manifest)s}}
        ---
        {apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: default}, data: {b: %(mapped)s}}
"""


def _secret(name, namespace, **data):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "stringData": data,
    }


class PlantedCluster(Project):
    """For a lab with cp1 and w1."""

    def __init__(self, lab):
        super().__init__(lab.directory)
        self.lab = lab
        self._plant_in_inputs()
        self.run("site")
        # Its value stays in the nodes' configs, at a path that a report shows.
        (self.cluster_dir / "group_patches/all/former.yaml").unlink()
        self.write("host_patches/w1/new.yaml", f"machine: {{sysctls: {{kernel.domainname: {MARKERS['unapplied']}}}}}")
        self._plant_in_kubernetes()

    def _plant_in_inputs(self):
        key = SopsKey(self.directory)
        (self.directory / "password").write_text("open sesame")
        self.environment |= {**key.environment, "ANSIBLE_VAULT_PASSWORD_FILE": str(self.directory / "password")}
        self.write("group_patches/all/plain.yaml", PATCH % MARKERS)
        self.write("host_patches/w1/tunnel.yaml", TUNNEL % WIREGUARD)
        self.write("group_patches/talos_controlplane/manifests.yaml", MANIFESTS % MARKERS)
        # These three stand at paths whose values a report shows.
        self.write("group_patches/all/vault.yaml", VAULT.encrypt(f"machine: {{certSANs: [{MARKERS['vaulted']}]}}"))
        former = f"machine: {{time: {{servers: [{MARKERS['former']}]}}}}"
        self.write("group_patches/all/former.yaml", VAULT.encrypt(former))
        sans = f"cluster: {{apiServer: {{certSANs: [{MARKERS['sopsed']}]}}}}"
        key.encrypt("clusters/lab/group_patches/talos_controlplane/sans.sops.yaml", sans)
        self.write("group_patches/all/module.yaml.j2", "machine: {kernel: {modules: [{name: '{{ inline }}'}]}}")
        (self.directory / "group_vars").mkdir()
        inline = indent(VAULT.encrypt(MARKERS["inline"]).decode(), "  ")
        (self.directory / "group_vars" / "all.yml").write_text(f"inline: !vault |\n{inline}")
        self.write("bootstrap/first.yaml", yaml.safe_dump(_secret("first", "default", a=MARKERS["bootstrap"])))
        self.write("bootstrap/git.yaml", yaml.safe_dump(_secret("git", "default", password=MARKERS["git"])))
        self.set(
            talos_schematic={"customization": {"extraKernelArgs": [f"site={MARKERS['kernel']}"]}},
            talos_cilium_values={"podAnnotations": {"note": MARKERS["cilium"]}},
            talos_argocd_values={"note": MARKERS["argo"]},
            talos_longhorn_values={"note": MARKERS["longhorn"]},
        )

    def _plant_in_kubernetes(self):
        container = {"name": "main", "image": "pause", "args": [f"--site={MARKERS['podarg']}"]}
        container["env"] = [{"name": "SITE", "value": MARKERS["podenv"]}]
        metadata = {"name": "planted", "namespace": "kube-system", "annotations": {"note": MARKERS["annotation"]}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}
        source = {"repoURL": "https://git.invalid/a", "helm": {"values": f"a: {MARKERS['application']}\n"}}
        application = {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": "planted", "namespace": "default"},
            "spec": {"project": "default", "destination": {}, "source": source},
        }
        secret = _secret("later", "default", a=MARKERS["secret"], b=MARKERS["termination"])
        self.lab.kubectl("apply", "--filename", "-", stdin=yaml.safe_dump_all([pod, application, secret]))
        self.lab.kubectl("annotate", "node", "w1", f"note={MARKERS['nodenote']}")

    def bundle_secrets(self):
        """Each key and token of the bundle, and a line from within each PEM key."""
        values = dict(leaves(yaml.safe_load((self.cluster_dir / "secrets.yaml").read_text())))
        return {show(path): value[-60:-20] if len(value) > 80 else value for path, value in values.items() if value}

    def quote_in_event(self, text):
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": "planted", "namespace": "kube-system"},
            "involvedObject": {"kind": "Pod", "name": "planted", "namespace": "kube-system"},
            "type": "Warning",
            "message": f"the probe said {text}",
        }
        self.lab.kubectl("apply", "--filename", "-", stdin=json.dumps(event))

    def quote_in_log(self, host, secrets):
        """This needs a lab in memory."""
        for secret in secrets:
            data = secret.encode()
            encoded = (b64encode(prefix + data + b" more").decode() for prefix in (b"", b"a", b"ab"))
            for form in (secret, json.dumps(secret), quote(secret, safe=""), data.hex(), *encoded):
                self.lab.world.site.machine(host).log(f"saw {form} here")
