"""The API server's settings that contract v1.14 reshapes: encryption, admission, authentication and authorization."""

from collections.abc import Mapping
from typing import Any

from ..._base.yaml_text import Document, dig
from ..._talos.forms import DELETE
from .rewriting import Rewriting, Unclear, expect, is_true

SECTION = "cluster.apiServer"
ENCRYPTION = "KubeEtcdEncryptionConfig"
# In the order in which Talos lists them. A stored Secret names the provider and the key that encrypted it.
PROVIDERS = {
    "cluster.secretboxEncryptionSecret": ("secretbox", "key2"),
    "cluster.aescbcEncryptionSecret": ("aescbc", "key1"),
}
DEFAULT_AUTHORIZERS = [{"name": "node", "type": "Node"}, {"name": "rbac", "type": "RBAC"}]
# KubeAPIServerConfig takes no flag that begins like this.
DENIED_FLAGS = tuple(
    "anonymous-auth oidc- authentication-config authorization-config authorization-mode authorization-webhook-".split()
)


def move_encryption(rewriting: Rewriting, generated: Mapping[str, Any]) -> None:
    """A patch cannot reach into the list of providers, so it restates them all, with the `generated` keys."""
    stated = {path: key for path in PROVIDERS if (key := rewriting.take(path))}
    if not stated:
        return
    keys = {**generated, **stated}
    providers = [
        {provider: {"keys": [{"name": name, "secret": keys[path]}]}}
        for path, (provider, name) in PROVIDERS.items()
        if keys.get(path, DELETE) != DELETE
    ]
    rewriting.drop(ENCRYPTION)
    if providers:
        entry = {"resources": ["secrets"], "providers": [*providers, {"identity": {}}]}
        rewriting.put(ENCRYPTION, "config.resources", [entry])


def move_admission(rewriting: Rewriting) -> None:
    path = f"{SECTION}.admissionControl"
    plugins = rewriting.take(path) or []
    for plugin in [{"name": "PodSecurity", **DELETE}] if plugins == DELETE else expect(plugins, list, path):
        identity = f"KubeAdmissionControlConfig/{expect(dig(plugin, 'name'), str, path)}"
        if "$patch" in plugin:
            rewriting.drop(identity)
        else:
            rewriting.add(identity, {"configuration": plugin.get("configuration") or {}})


def move_authorizers(rewriting: Rewriting) -> None:
    """The old form puts Node first and RBAC second, unless the list places them."""
    path = f"{SECTION}.authorizationConfig"
    listed = [expect(each, dict, path) for each in rewriting.take_value(path, list) or ()]
    if any("$patch" in each or "name" not in each for each in listed):
        raise Unclear(path)
    types = {each.get("type") for each in listed}
    if types & {"Node", "RBAC"}:
        for place, default in enumerate(DEFAULT_AUTHORIZERS):
            rewriting.drop(f"KubeAuthorizerConfig/{default['name']}")
            if default["type"] not in types:
                listed.insert(place, default)
    for each in listed:
        rewriting.add(f"KubeAuthorizerConfig/{each['name']}", each)


def move_flags(rewriting: Rewriting) -> None:
    path = f"{SECTION}.extraArgs"
    flags = rewriting.take(path)
    if isinstance(flags, dict):
        denied = {name: flags.pop(name) for name in list(flags) if str(name).startswith(DENIED_FLAGS)}
        denied = {name: value for name, value in denied.items() if value != DELETE}
        rewriting.put("KubeAuthenticationConfig", "configuration", _authentication(denied))
        rewriting.lost |= {f"{path}.{name}": value for name, value in denied.items()}
    rewriting.put("KubeAPIServerConfig", "extraArgs", flags or None)


def authentication(*, anonymous: bool = False, issuer: Document | None = None) -> Document:
    return {"anonymous": {"enabled": anonymous}, "jwt": [issuer] if issuer else []}


def _authentication(flags: dict[str, Any]) -> Document | None:
    """Remove the flags that an AuthenticationConfiguration can express, and return that."""
    anonymous = flags.pop("anonymous-auth", None)
    issuer = _oidc_issuer(flags) if {"oidc-issuer-url", "oidc-client-id"} <= flags.keys() else None
    if anonymous is None and issuer is None:
        return None
    return authentication(anonymous=is_true(anonymous or False, f"{SECTION}.extraArgs.anonymous-auth"), issuer=issuer)


def _oidc_issuer(flags: dict[str, Any]) -> Document:
    url, claim = flags.pop("oidc-issuer-url"), flags.pop("oidc-username-claim", "sub")
    # With flags, a user's name begins with the issuer's unless it is an address, and `-` stands for no prefix.
    prefix = flags.pop("oidc-username-prefix", None) or ("" if claim == "email" else f"{url}#")
    mappings = {"username": {"claim": claim, "prefix": "" if prefix == "-" else prefix}}
    groups_prefix = flags.pop("oidc-groups-prefix", "")
    if groups := flags.pop("oidc-groups-claim", None):
        mappings["groups"] = {"claim": groups, "prefix": groups_prefix}
    issuer = {"issuer": {"url": url, "audiences": [flags.pop("oidc-client-id")]}, "claimMappings": mappings}
    required = flags.pop("oidc-required-claim", [])
    pairs = (str(each).partition("=") for each in (required if isinstance(required, list) else [required]))
    rules = [{"claim": name.strip(), "requiredValue": value.strip()} for name, _, value in pairs]
    return {**issuer, "claimValidationRules": rules} if rules else issuer
