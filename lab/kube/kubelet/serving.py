"""A kubelet's serving certificate: it asks at each start until it has one, and keeps that on EPHEMERAL."""

import base64
import json

from lab.kube.api import Resource
from lab.kube.config import Config
from lab.kube.kubelet.node import node_ips
from lab.kube.longhorn.folders import Folders
from lab.kube.objects import Object, dig, name_of, new
from lab.kube.pki import signing_request
from lab.kube.runtime import Cache, Runtime, node_name
from lab.kube.servers import Servers
from lab.seam import Host

CERTIFICATE = "/var/lib/kubelet/pki/kubelet-server-current.pem"
REQUESTS = Resource("certificates.k8s.io/v1", "certificatesigningrequests", namespaced=False)


class ServingCertificates:
    def __init__(self, runtime: Runtime, servers: Servers, folders: Folders) -> None:
        self._runtime = runtime
        self._servers = servers
        self._folders = folders
        self._requests: Cache | None = None
        # By host: the start of the kubelet and the subject for which it last asked, and the name of that request.
        self._asked: dict[str, tuple[object, str]] = {}

    def host_changed(self, host: Host) -> None:
        """Talos deletes the kubelet's whole PKI folder with a client certificate whose CA is no longer accepted."""
        held = self._folders.on(host).get(CERTIFICATE)
        if held and json.loads(held)["client_issuer"] != host.kubelet_issuer:
            self._folders.delete(host, CERTIFICATE)

    async def request(self, host: Host) -> None:
        if not Config(host.documents).rotates_serving_certificate:
            return
        attempt = _attempt(host)
        has_asked = host.name in self._asked and self._asked[host.name][0] == attempt
        if has_asked or self._folders.on(host).get(CERTIFICATE) == _subject(host):
            return
        if self._requests is None:
            self._requests = self._runtime.cache(REQUESTS)
            self._requests.listeners.append(self._request_changed)
        name = node_name(host)
        user = f"system:node:{name}"
        spec = {
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
            "request": base64.b64encode(signing_request(user, "system:nodes", [name, *node_ips(host)])).decode(),
        }
        body = new(REQUESTS.api_version, "CertificateSigningRequest", "", metadata={"generateName": "csr-"}, spec=spec)
        api = self._servers.client(user, "system:nodes")
        try:
            self._asked[host.name] = attempt, name_of(await api.create(body, "kubelet"))
        finally:
            await api.close()

    def _request_changed(self, _old: Object | None, request: Object | None) -> None:
        """The key of a request is only in the kubelet's memory, so a request from before its restart is of no use."""
        if not request or not dig(request, "status", "certificate"):
            return
        for host in self._runtime.hosts:
            if self._asked.get(host.name) == (_attempt(host), name_of(request)):
                self._folders.delete(host, CERTIFICATE)
                self._folders.create(host, CERTIFICATE, _subject(host))


def _subject(host: Host) -> bytes:
    """What the lab keeps in place of the certificate and its key."""
    return json.dumps({"name": node_name(host), "address": host.address, "client_issuer": host.kubelet_issuer}).encode()


def _attempt(host: Host) -> object:
    return host.boot_id, host.kubelet_started, _subject(host)
