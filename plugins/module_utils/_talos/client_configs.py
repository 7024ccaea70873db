"""The talosconfig and kubeconfig formats."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import yaml

from .._base import yaml_text
from .._base.certificates import KEY_LABEL, TALOS_KEY_LABEL, ClientIdentity
from .._base.errors import Problem, Refusal
from .._base.limits import OverLimit
from .._base.proxy import ProxyAddress

MALFORMED = (yaml.YAMLError, LookupError, TypeError, ValueError)


def talosconfig(
    name: str, identity: ClientIdentity, endpoints: Sequence[str], proxy: ProxyAddress | None = None
) -> str:
    """Only talosctl 1.14 and later use the proxy. The others ignore it."""
    context = {
        "endpoints": list(endpoints),
        "ca": _encode(identity.ca),
        "crt": _encode(identity.certificate),
        "key": _encode(identity.key),
        **_proxy_url(proxy),
    }
    return yaml_text.dump({"context": name, "contexts": {name: context}})


def kubeconfig(
    name: str, identity: ClientIdentity, server: str, user: str = "admin", proxy: ProxyAddress | None = None
) -> str:
    login = f"{user}@{name}"
    keys = {"client-certificate-data": _encode(identity.certificate), "client-key-data": _encode(identity.key)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {**_server(server, identity), **_proxy_url(proxy)}}],
        "users": [{"name": login, "user": keys}],
        "contexts": [{"name": login, "context": {"cluster": name, "user": login, "namespace": "default"}}],
        "current-context": login,
    }
    return yaml_text.dump(config)


def proxy_kubeconfig(name: str, identity: ClientIdentity, server: str, proxy: ProxyAddress) -> str:
    """Return a kubeconfig that adds the proxy with its password, if it stands before the admin's in KUBECONFIG."""
    cluster = {**_server(server, identity), "proxy-url": proxy.secret_url}
    return yaml_text.dump({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": name, "cluster": cluster}]})


def _server(server: str, identity: ClientIdentity) -> dict[str, str]:
    return {"server": server, "certificate-authority-data": _encode(identity.ca)}


def _proxy_url(proxy: ProxyAddress | None) -> dict[str, str]:
    """These files are handed on, so they get no password. The URL without it would override a working HTTPS_PROXY."""
    return {"proxy-url": str(proxy)} if proxy and not proxy.has_credentials else {}


def talosconfig_identity(text: str, source: str) -> ClientIdentity:
    try:
        config = yaml_text.load(text)
        context = config["contexts"][config["context"]]
        key = b64decode(context["key"]).replace(TALOS_KEY_LABEL, KEY_LABEL)
        return ClientIdentity(b64decode(context["ca"]), b64decode(context["crt"]), key).checked()
    except OverLimit as error:
        raise Refusal(error.problem(source)) from None
    except MALFORMED:
        cause = "it is not a talosconfig whose current context has a certificate and its key"
        raise Refusal(Problem(source, cause)) from None


def kubeconfig_identity(text: str, source: str) -> ClientIdentity:
    def named(section: str, name: str) -> Any:
        return {item["name"]: item[section] for item in config[f"{section}s"]}[name]

    try:
        config = yaml_text.load(text)
        context = named("context", config["current-context"])
        user, cluster = named("user", context["user"]), named("cluster", context["cluster"])
        parts = cluster["certificate-authority-data"], user["client-certificate-data"], user["client-key-data"]
        return ClientIdentity(*map(b64decode, parts)).checked()
    except OverLimit as error:
        raise Refusal(error.problem(source)) from None
    except MALFORMED:
        cause = "it is not a kubeconfig whose current context embeds a certificate and its key"
        raise Refusal(Problem(source, cause)) from None


def _encode(pem: bytes) -> str:
    return b64encode(pem).decode()
