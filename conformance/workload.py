"""The Secret, and the Deployment with a PodDisruptionBudget, that must outlast every step."""

from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from conformance.probes.api import Api

HERE = Path(__file__).parent
NAMESPACE = "conformance"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
SECRET = f"{CORE}/secrets/canary"
AGENT_FILES = ("agent.py", "https.py", "sampling.py")


def create(api: Api, image: str, replicas: int, secret: str) -> None:
    """Objects that exist already are left as they are."""
    documents = list(yaml.safe_load_all((HERE / "workload.yaml").read_text()))
    objects = {(each["kind"], each["metadata"]["name"]): each for each in documents}
    objects["Secret", "canary"]["stringData"] = {"value": secret}
    objects["ConfigMap", "code"]["data"] = {name: (HERE / "probes" / name).read_text() for name in AGENT_FILES}
    deployment = objects["Deployment", "probe"]["spec"]
    deployment["replicas"] = replicas
    deployment["template"]["spec"]["containers"][0]["image"] = image
    for document in documents:
        api.send("POST", _collection_path(document), document)


def set_secret(api: Api, value: str) -> None:
    api.send("PATCH", SECRET, {"stringData": {"value": value}})


def ready_pods(api: Api) -> list[str]:
    return [pod["metadata"]["name"] for pod in _pods(api) if is_ready(pod)]


def problems(api: Api, replicas: int, secret: str) -> Iterator[str]:
    if b64decode(api.get(SECRET).get("data", {}).get("value", "")).decode() != secret:
        yield f"the Secret {NAMESPACE}/canary does not have its value"
    pods = _pods(api)
    for pod in pods:
        if not is_ready(pod):
            yield f"pod {NAMESPACE}/{pod['metadata']['name']} is not Ready ({_why_not_ready(pod)})"
    if len(pods) < replicas:
        yield f"the workload has {len(pods)} of its {replicas} pods"
    budget = api.get(f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets/probe")
    if not budget.get("status", {}).get("disruptionsAllowed"):
        yield "the workload's PodDisruptionBudget allows no disruption"


def is_ready(resource: dict[str, Any]) -> bool:
    conditions = resource.get("status", {}).get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def _pods(api: Api) -> list[dict[str, Any]]:
    """Return those that are neither terminating nor finished."""
    return [
        pod
        for pod in api.get(f"{CORE}/pods?labelSelector=app%3Dprobe")["items"]
        if "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") not in ("Failed", "Succeeded")
    ]


def _why_not_ready(pod: dict[str, Any]) -> str:
    for container in pod["status"].get("containerStatuses", []):
        if waiting := container["state"].get("waiting"):
            return f"{waiting.get('reason')} {waiting.get('message', '')}".strip()
    return str(pod["status"].get("phase"))


def _collection_path(document: dict[str, Any]) -> str:
    if document["kind"] == "Namespace":
        return "/api/v1/namespaces"
    root = "/api" if document["apiVersion"] == "v1" else "/apis"
    return f"{root}/{document['apiVersion']}/namespaces/{NAMESPACE}/{document['kind'].lower()}s"
