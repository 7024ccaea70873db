import json
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config.changes import describe
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.paths import Item, leaves
from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import Redactor, redact_whole
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

AMBIGUOUS = ["on", "off", "n", "0644", "0o644", "1.30", "1e3", "08", "52:54:00:12:34:56", "~", "", "=", "a\n---\nb\n"]
words = st.text("abcxyz", min_size=1, max_size=4)
scalars = st.sampled_from(AMBIGUOUS) | st.integers() | st.booleans() | st.text(st.characters(max_codepoint=0x2FF))
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3)
        | st.dictionaries(words | st.just("name"), inner, min_size=1, max_size=3)
    ),
    max_leaves=8,
)
documents = st.fixed_dictionaries({"machine": st.dictionaries(words, values, min_size=1, max_size=3)})
OTHER = {"apiVersion": "v1alpha1", "kind": "HostnameConfig", "auto": "off"}


def config(*parts):
    return MachineConfig(yaml_text.dump_all(parts))


@seeded
@given(documents)
def test_a_config_never_differs_from_itself_encoded_another_way(document):
    as_json = MachineConfig(f"# a comment\n{json.dumps(OTHER)}\n---\n{json.dumps(document, sort_keys=True)}\n")
    assert compare(config(document, OTHER), as_json) == []


@seeded
@given(documents, st.data())
def test_any_changed_value_shows_in_the_diff(document, data):
    path, _ = data.draw(st.sampled_from(list(leaves(document))))
    changed = json.loads(json.dumps(document))
    *parents, last = (step.name if isinstance(step, Item) else step for step in path)
    holder = changed
    for step in parents:
        holder = holder[step]
    holder[last] = "CHANGED"
    changes = [describe(difference, [], Minor(1, 12)) for difference in compare(config(document), config(changed))]
    assert any("CHANGED" in f"{change.path} {change.after}" for change in changes)


def inline(*objects):
    return {"cluster": {"inlineManifests": [{"name": "m", "contents": yaml_text.dump_all(objects)}]}}


def kubernetes(kind, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}, **fields}


def talos(kind, **fields):
    return {"apiVersion": "v1alpha1", "kind": kind, "name": "x", **fields}


def pem(secret):
    return f"-----BEGIN EC PRIVATE KEY-----\n{secret}\n-----END EC PRIVATE KEY-----\n"


PLACES = [
    lambda s: {"machine": {"ca": {"crt": "public", "key": s}}},
    lambda s: {"machine": {"token": s}},
    lambda s: {"cluster": {"secretboxEncryptionSecret": s}},
    lambda s: {"cluster": {"serviceAccount": {"key": s}}},
    lambda s: {"cluster": {"extraManifestHeaders": {"X-Own": s}}},
    lambda s: {"cluster": {"extraManifests": [f"https://me:{s}@git.example/a.yaml"]}},
    lambda s: {"cluster": {"apiServer": {"extraArgs": {"oidc-client-secret": s}}}},
    lambda s: {"machine": {"registries": {"config": {"r.example": {"auth": {"username": "me", "password": s}}}}}},
    lambda s: {"machine": {"registries": {"config": {"r.example": {"auth": {"auth": s}}}}}},
    lambda s: {"machine": {"files": [{"path": "/var/a", "content": s}]}},
    lambda s: {"machine": {"env": {"https_proxy": f"http://me:{s}@proxy.example"}}},
    lambda s: {"machine": {"env": {"https_proxy": f"http://me:a@{s}@proxy.example"}}},
    lambda s: {"machine": {"env": {"http_proxy": f"me:{s}@proxy.example:3128"}}},
    lambda s: {"machine": {"env": {"SECRET_KEY_BASE": s, "DB_PWD": s}}},
    lambda s: inline(kubernetes("Pod", spec={"containers": [{"name": "a", "args": ["--password", s]}]})),
    lambda s: {"cluster": {"inlineManifests": [{"name": "m", "contents": f"&a {{kind: Secret, b: {s}, a: *a}}"}]}},
    lambda s: {"machine": {"env": {"AWS_SECRET_ACCESS_KEY": s}}},
    lambda s: {"machine": {"install": {"extraKernelArgs": [f"siderolink.api=https://a.example?jointoken={s}"]}}},
    lambda s: {"machine": {"network": {"interfaces": [{"interface": "wg0", "wireguard": {"privateKey": s}}]}}},
    lambda s: {"machine": {"pods": [{"spec": {"containers": [{"env": [{"name": "DB_PASSWORD", "value": s}]}]}}]}},
    lambda s: {"machine": {"nodeAnnotations": {"note": pem(s)}}},
    lambda s: talos("RegistryAuthConfig", identityToken=s),
    lambda s: talos("WireguardConfig", peers=[{"publicKey": "p", "presharedKey": s}]),
    lambda s: talos("UserVolumeConfig", encryption={"keys": [{"slot": 0, "static": {"passphrase": s}}]}),
    lambda s: talos("ExtensionServiceConfig", environment=[f"ANY={s}"], configFiles=[{"content": s}]),
    lambda s: talos("KubeEtcdEncryptionConfig", config={"secretbox": {"keys": [{"name": "k", "secret": s}]}}),
    lambda s: talos("KubeInlineManifestConfig", manifest=yaml_text.dump(kubernetes("Secret", data={"a": s}))),
    lambda s: inline(kubernetes("Secret", stringData={"anything": s})),
    lambda s: inline(kubernetes("List", items=[kubernetes("Secret", data={"anything": s})])),
    lambda s: inline(kubernetes("Secret", data={"a": s}), kubernetes("Secret", data={"b": s})),
    lambda s: inline(kubernetes("ConfigMap", data={"settings.yaml": f"user: me\npassword: {s}\n"})),
    lambda s: {"cluster": {"inlineManifests": [{"name": "m", "contents": f"kind: Secret\n{{{{ x }}}}: [\na: {s}"}]}},
]
secrets = st.text("GHJKQW0123456789", min_size=8, max_size=30).map("Z{}".format)


@settings(seeded, max_examples=300)
@given(st.sampled_from(PLACES), secrets, secrets)
def test_no_secret_survives_redaction_wherever_it_is_placed(place, old, new):
    empty, before, after = config({"debug": False}), config(place(old)), config(place(new))
    diffs = [*compare(empty, before), *compare(before, after), *compare(after, empty)]
    shown = [line for difference in diffs for line in describe(difference, [], Minor(1, 12)).lines()]
    output = "\n".join([*shown, redact_whole(before.text), str(redact_whole(place(new)))])
    assert "<redacted>" in output
    assert old not in output
    assert new not in output


@seeded
@given(st.sampled_from(PLACES[:3]), secrets, words)
def test_a_secret_is_also_hidden_where_it_is_repeated(place, secret, key):
    assert secret not in str(redact_whole([place(secret), {key: [f"before {secret} after"]}]))


def test_an_encoded_private_key_is_hidden_but_a_certificate_is_not():
    key, certificate = (b64encode(text.encode()).decode() for text in (pem("x"), "-----BEGIN CERTIFICATE-----\nx"))
    assert redact_whole({"a": key, "b": certificate}) == {"a": "<redacted>", "b": certificate}


def test_a_host_name_that_a_secret_happens_to_hold_stays_whole():
    redactor = Redactor()
    redactor.exempt(["worker-1"])
    redactor.learn(kubernetes("Secret", stringData={"node": "worker-1", "password": "hunter22"}))
    assert redactor.mask({"waves": [["worker-1"]], "msg": "hunter22"}) == {"waves": [["worker-1"]], "msg": "<redacted>"}


def test_what_is_not_secret_stays_readable():
    toleration = {
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane"}],
        "volumes": [{"secret": {"secretName": "tls"}}],
    }
    assert redact_whole(toleration) == toleration


@pytest.mark.parametrize(
    "place",
    [
        {"machine": {"kubelet": {"extraConfig": {"registerWithTaints": [{"key": "dedicated"}]}}}},
        {"machine": {"nodeLabels": {"key": "dedicated"}}},
        {"allowedTopologies": [{"matchLabelExpressions": [{"key": "dedicated"}]}]},
        {"defaultTolerations": [{"key": "dedicated"}]},
        {"ownRules": [{"key": "dedicated", "operator": "Exists"}]},
    ],
)
def test_a_key_that_is_only_a_name_stays_readable_there_and_elsewhere(place):
    assert redact_whole([place, "a dedicated node"]) == [place, "a dedicated node"]


def test_a_key_in_a_secret_is_hidden_whatever_stands_beside_it():
    entries = {"key": "hunter22", "operator": "me"}
    assert "hunter22" not in str(redact_whole([kubernetes("Secret", data=entries), {"credentials": [entries]}]))
