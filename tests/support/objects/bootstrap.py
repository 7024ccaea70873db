"""Manifests as people put them in `bootstrap/`."""

import yaml

from lab.kube.objects import new, open_crd

WIDGETS = open_crd("example.com", "Widget", "widgets", ["v1"], "Namespaced")
WIDGET = new("example.com/v1", "Widget", "first", "tools", spec={"size": 1})
SECRET_TYPE = "argocd.argoproj.io/secret-type"


def text(*objects):
    return yaml.safe_dump_all(objects)


def secret(name="first", namespace="tools", labels=None, **values):
    return new("v1", "Secret", name, namespace, metadata={"labels": labels} if labels else {}, stringData=values)


def argocd_login(url, password, kind="repository", namespace="argocd", **more):
    return secret("git", namespace, {SECRET_TYPE: kind}, url=url, username="lab", password=password, **more)


def flux_login(password, name="git-login"):
    return secret(name, "flux-system", username="lab", password=password)
