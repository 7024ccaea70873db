"""The Argo CD Applications that a cluster's add-ons come to."""

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._presets.argocd.application import application


def applications_of(add_on, cluster):
    return [application(release, "argocd") for release in add_on.releases(cluster)]


def values_of(application):
    return yaml.safe_load(application["spec"]["source"]["helm"].get("values", "{}"))
