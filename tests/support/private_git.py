"""A lab cluster that syncs from the lab's private repository."""

import base64
import json

import yaml

from lab.kube.objects import new
from support.network import SYSTEM, TRACKING, Network
from support.objects.bootstrap import WIDGET, WIDGETS, argocd_login, flux_login, secret, text

TOKEN = "first-token-Zq81xK"
ROOT = "bronze.talos/gitops-root"


class PrivateGit(Network):
    def __init__(self, lab, controller):
        super().__init__(lab)
        self.is_flux = controller == "flux"
        self.url = yaml.safe_load(self.inventory.read_text())["all"]["vars"]["talos_gitops_repo"]
        self.password_file = lab.directory / "lab" / "git-password"
        self.namespace, self.root_kind = ("flux-system", "kustomization") if self.is_flux else ("argocd", "application")

    def login(self, password=None):
        password = password or self.password_file.read_text().strip()
        return flux_login(password) if self.is_flux else argocd_login(self.url, password)

    def write_bootstrap(self):
        """One object of each sort, in files whose order would not do."""
        self.write("bootstrap/git.yaml", text(self.login()))
        self.write("bootstrap/a.yaml", text(WIDGET, secret(token=TOKEN)))
        self.write("bootstrap/z/crds.yaml", text(WIDGETS))
        # Only the controller's chart brings this kind.
        if self.is_flux:
            late = new("source.toolkit.fluxcd.io/v1", "HelmRepository", "late", "flux-system")
            late["spec"] = {"url": self.url, "interval": "1h"}
        else:
            late = new("argoproj.io/v1alpha1", "Application", "late", "argocd")
            late["spec"] = {"project": "default", "destination": {"server": "https://kubernetes.default.svc"}}
        self.write("bootstrap/late.yaml", text(late))

    def late_object(self):
        return self.lab.get("helmrepository" if self.is_flux else "application", "late", self.namespace)

    def live_password(self):
        live = self.lab.get("secret", self.login()["metadata"]["name"], self.namespace)
        return base64.b64decode(live["data"]["password"]).decode()

    def root(self):
        return self.lab.get(self.root_kind, "root", self.namespace)

    def delete_root(self):
        for kind in ["kustomization", "gitrepository"] if self.is_flux else ["application"]:
            self.lab.kubectl("delete", kind, "root", "--namespace", self.namespace)

    def forget_root(self):
        """Make the record that of a cluster which the release has built."""
        patch = json.dumps({"metadata": {"annotations": {ROOT: None}}})
        self.lab.kubectl("patch", "configmap", "bronze-talos", "--namespace", SYSTEM, "--type=merge", "--patch", patch)

    def git_owns_cilium(self):
        metadata = self.lab.get("helmrelease" if self.is_flux else "application", "cilium", self.namespace)["metadata"]
        return "kustomize.toolkit.fluxcd.io/name" in metadata["labels"] or TRACKING in metadata.get("annotations", {})

    def give_to_git(self, manifest):
        """Apply it as the controller would."""
        marks = {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}} if self.is_flux else {}
        metadata = manifest["metadata"] | marks
        manager = "kustomize-controller" if self.is_flux else "argocd-controller"
        options = ("--server-side", "--force-conflicts", f"--field-manager={manager}", "--filename=-")
        self.lab.kubectl("apply", *options, stdin=json.dumps(manifest | {"metadata": metadata}))

    def apply(self):
        return self.module("gitops step=bootstrap")
