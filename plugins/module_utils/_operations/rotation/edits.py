"""Editing the secrets in a node's config for a pass of a rotation. Every edit is idempotent."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from copy import deepcopy
from enum import Enum
from functools import partial

from ..._base import yaml_text
from ..._base.yaml_text import Document, dig
from ..._talos.bundle import Bundle
from ..._talos.forms import document
from ..._talos.machine_config import MAIN, MachineConfig
from .secrets import Bundles, account_public_key, pem

KUBERNETES_CA, AGGREGATOR_CA = "KubeAPIServerCAConfig", "KubeAggregatorCAConfig"
ACCOUNT, ENCRYPTION, DISCOVERY = "KubeServiceAccountConfig", "KubeEtcdEncryptionConfig", "DiscoveryIdentityConfig"


class Level(Enum):
    ACCEPT = "the old secret signs, and the new one is accepted too"
    ISSUE = "the new secret signs, and the old one is still accepted"
    DROP = "there is only the new secret"


# By part: a secret of `talos_rotate`, with `bootstrap_token` and `trustd_token` in place of `tokens`.
Levels = Mapping[str, Level]


def edited(config: MachineConfig, bundles: Bundles, levels: Levels) -> MachineConfig:
    draft = _Draft(config, bundles)
    for part, level in levels.items():
        if draft.is_controlplane or part not in ONLY_ON_CONTROLPLANES:
            EDITS[part](draft, level)
    return (
        config if draft.documents == config.documents else MachineConfig(yaml_text.dump_all(draft.documents.values()))
    )


class _Draft:
    def __init__(self, config: MachineConfig, bundles: Bundles) -> None:
        self.documents = deepcopy(config.documents)
        self.machine, self.cluster = self.documents[MAIN]["machine"], self.documents[MAIN].setdefault("cluster", {})
        self.is_controlplane = self.machine["type"] != "worker"
        self.endpoint = config.endpoint
        self.old, self.new = bundles.old, bundles.new
        # An older contract has fields that hold one key. It borrows a document for as long as there are two.
        self.borrows = not config.has_documents_for_kubernetes

    def signer(self, level: Level) -> Bundle:
        return self.old if level is Level.ACCEPT else self.new

    def also_accepted(self, level: Level) -> list[Bundle]:
        return {Level.ACCEPT: [self.new], Level.ISSUE: [self.old], Level.DROP: []}[level]

    def returns_to_field(self, kind: str, level: Level) -> bool:
        if self.borrows and level is Level.DROP:
            self.documents.pop(kind, None)
            return True
        return False


def _pair(bundle: Bundle, name: str) -> Document:
    return dict(bundle.data["certs"][name])


def _set_list(parent: Document, key: str, items: list[object]) -> None:
    if items:
        parent[key] = items
    else:
        parent.pop(key, None)


def _authority_in_fields(draft: _Draft, level: Level, section: Document, name: str) -> None:
    pair = _pair(draft.signer(level), name)
    section["ca"] = {**section["ca"], "crt": pair["crt"], **({"key": pair["key"]} if draft.is_controlplane else {})}
    ours = [_pair(each, name)["crt"] for each in (draft.old, draft.new)]
    theirs = [each for each in section.get("acceptedCAs") or () if each["crt"] not in ours]
    accepted = [{"crt": _pair(each, name)["crt"]} for each in draft.also_accepted(level)]
    _set_list(section, "acceptedCAs", [*theirs, *accepted])


def _authority_in_document(draft: _Draft, level: Level, kind: str, name: str) -> None:
    body, pair = draft.documents.setdefault(kind, document(kind)), _pair(draft.signer(level), name)
    old, new = (pem(_pair(each, name)["crt"]) for each in (draft.old, draft.new))
    theirs = [each for each in body.get("acceptedCAs") or () if each.strip() not in (old.strip(), new.strip())]
    if draft.is_controlplane:
        body["issuingCA"] = {"cert": pem(pair["crt"]), "key": pem(pair["key"])}
        ours = [pem(_pair(each, name)["crt"]) for each in draft.also_accepted(level)]
    else:
        ours = [new] if level is Level.DROP else [old, new]
    _set_list(body, "acceptedCAs", [*ours, *theirs])


def _talos_ca(draft: _Draft, level: Level) -> None:
    _authority_in_fields(draft, level, draft.machine, "os")


def _kubernetes_ca(draft: _Draft, level: Level) -> None:
    if KUBERNETES_CA in draft.documents:
        _authority_in_document(draft, level, KUBERNETES_CA, "k8s")
    else:
        _authority_in_fields(draft, level, draft.cluster, "k8s")


def _aggregator_ca(draft: _Draft, level: Level) -> None:
    if draft.returns_to_field(AGGREGATOR_CA, level):
        draft.cluster["aggregatorCA"] = _pair(draft.new, "k8saggregator")
    else:
        draft.cluster.pop("aggregatorCA", None)
        _authority_in_document(draft, level, AGGREGATOR_CA, "k8saggregator")


def _service_account(draft: _Draft, level: Level) -> None:
    key = _pair(draft.signer(level), "k8sserviceaccount")["key"]
    if draft.returns_to_field(ACCOUNT, level):
        draft.cluster["serviceAccount"] = {"key": key}
        return
    draft.cluster.pop("serviceAccount", None)
    body = draft.documents.setdefault(ACCOUNT, document(ACCOUNT, issuer={"issuerURL": draft.endpoint}))
    body["issuer"]["privateKey"] = pem(key)
    ours, accepted = [account_public_key(each) for each in (draft.old, draft.new)], body.pop("accepted", None) or {}
    theirs = [each for each in accepted.get("publicKeys") or () if each not in ours]
    _set_list(accepted, "publicKeys", [*theirs, *map(account_public_key, draft.also_accepted(level))])
    if accepted:
        body["accepted"] = accepted


def _provider(kind: str, name: str, secret: str | None) -> list[Document]:
    return [{kind: {"keys": [{"name": name, "secret": secret}]}}] if secret else []


def _holds_only(provider: Document, secrets: set[str | None]) -> bool:
    keys = [key["secret"] for body in provider.values() for key in dig(body, "keys", default=[])]
    return bool(keys) and secrets.issuperset(keys)


def _secretbox(draft: _Draft, level: Level) -> None:
    """Both keys have the name that Talos renders, each in a provider of its own. The API server tries both."""
    fields = [draft.cluster.pop(f"{kind}EncryptionSecret", None) for kind in ("secretbox", "aescbc")]
    implied = [*_provider("secretbox", "key2", fields[0]), *_provider("aescbc", "key1", fields[1]), {"identity": {}}]
    blank = document(ENCRYPTION, config={"resources": [{"providers": implied, "resources": ["secrets"]}]})
    entry = draft.documents.setdefault(ENCRYPTION, blank)["config"]["resources"][0]
    leaving = {draft.old.secretbox_key, draft.old.aescbc_key} if level is Level.DROP else set()
    others = [each for each in entry["providers"] if not _holds_only(each, {draft.new.secretbox_key, *leaving})]
    place = 1 if level is Level.ACCEPT else 0
    entry["providers"] = [*others[:place], *_provider("secretbox", "key2", draft.new.secretbox_key), *others[place:]]
    if draft.returns_to_field(ENCRYPTION, level):
        draft.cluster["secretboxEncryptionSecret"] = draft.new.secretbox_key
        # An adopted cluster may have this older key in a patch.
        for key in (key for each in others for key in dig(each, "aescbc", "keys", default=[])):
            draft.cluster["aescbcEncryptionSecret"] = key["secret"]


def also_encrypted(config: MachineConfig, bundle: Bundle) -> list[str]:
    """Return the resources besides Secrets that a patch has the bundle's key encrypt."""
    entries = dig(config.documents, ENCRYPTION, "config", "resources", default=[])
    ours = {bundle.secretbox_key, bundle.aescbc_key}
    keyed = (entry for entry in entries if any(_holds_only(each, ours) for each in entry["providers"]))
    return [name for entry in keyed for name in entry["resources"] if name != "secrets"]


def _etcd_ca(draft: _Draft, level: Level) -> None:
    """Talos trusts every certificate in this one field, and signs with the first."""
    pairs = [_pair(each, "etcd") for each in (draft.signer(level), *draft.also_accepted(level))]
    chain = "".join(f"{pem(pair['crt']).strip()}\n" for pair in pairs)
    certificates = pairs[0]["crt"] if level is Level.DROP else b64encode(chain.encode()).decode()
    draft.cluster["etcd"]["ca"] = {"crt": certificates, "key": pairs[0]["key"]}


def _token(draft: _Draft, _: Level, *, of_trustd: bool) -> None:
    if of_trustd:
        draft.machine["token"] = draft.new.data["trustdinfo"]["token"]
    else:
        draft.cluster["token"] = draft.new.bootstrap_token


def _discovery(draft: _Draft, _: Level) -> None:
    identity = draft.new.data["cluster"]
    if DISCOVERY in draft.documents:
        draft.documents[DISCOVERY] |= {"clusterID": identity["id"], "clusterSecret": identity["secret"]}
    elif "id" in draft.cluster:
        draft.cluster |= {"id": identity["id"], "secret": identity["secret"]}


EDITS: dict[str, Callable[[_Draft, Level], None]] = {
    "talos_ca": _talos_ca,
    "kubernetes_ca": _kubernetes_ca,
    "aggregator_ca": _aggregator_ca,
    "service_account": _service_account,
    "secretbox": _secretbox,
    "etcd_ca": _etcd_ca,
    "bootstrap_token": partial(_token, of_trustd=False),
    "trustd_token": partial(_token, of_trustd=True),
    "discovery": _discovery,
}
ONLY_ON_CONTROLPLANES = ("aggregator_ca", "service_account", "secretbox", "etcd_ca")


def final_levels(secrets: list[str]) -> Levels:
    parts = {"tokens": ["bootstrap_token", "trustd_token"]}
    return {part: Level.DROP for name in secrets for part in parts.get(name, [name])}
