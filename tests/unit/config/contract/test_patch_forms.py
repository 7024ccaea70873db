from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config.contract.patch_forms import (
    new_form,
    new_form_of_template,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.contract.translation import Crossing
from ansible_collections.bronze.talos.plugins.module_utils._config.patches import variants
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.bundle_references import resolved
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, parse_patches
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle

ORIGIN = Origin("host", "a.yaml")
TO_14 = Crossing(Minor(1, 13), Minor(1, 14))


def rewritten(text, crossing=TO_14):
    return new_form(parse_patches(ORIGIN, text), crossing).text


def test_a_file_whose_settings_stay_where_they_are_gets_no_new_form():
    assert rewritten("machine: {sysctls: {a: b}, network: {}, features: {diskQuotaSupport: true}}") is None
    assert rewritten("- {op: add, path: /machine/certSANs/0, value: a}") is None


def test_spellings_and_untouched_documents_survive():
    own = "# The uplink.\nkind: LinkConfig\nname:   eth0\n"
    text = rewritten(f"machine: {{nodeLabels: {{a: 1.10, b: 'on'}}, files: [{{permissions: 0o644}}]}}\n---\n{own}")
    assert ("a: 1.10\n" in text, "b: 'on'" in text, "permissions: 0o644" in text) == (True, True, True)
    assert text.endswith(f"---\n{own}")


def test_a_template_keeps_its_expressions_and_their_quotes():
    template = 'machine:\n  nodeLabels: {rack: "{{ rack }}"}\n  kubelet:\n    clusterDNS: {{ servers | to_json }}\n'
    text = new_form_of_template(ORIGIN, template, TO_14).text
    assert ('rack: "{{ rack }}"' in text, "clusterDNS: {{ servers | to_json }}\n" in text) == (True, True)
    assert "machine:" not in text


@pytest.mark.parametrize(
    "template",
    [
        "cluster: {proxy: {disabled: {{ off }} }}",
        "machine: {network: {nameservers: {{ servers }} }}",
        "machine: {features: {kubePrism: {enabled: {{ prism }} }}}",
        "cluster: {network: {cni: {name: {{ cni }} }}}",
        "cluster: {apiServer: {extraArgs: {anonymous-auth: {{ anonymous }} }}}",
        "cluster: {proxy: {extraArgs: {ipvs-strict-arp: {{ strict }} }}}",
        "{% if a %}\nmachine: {nodeLabels: {a: b}}\n{% endif %}",
    ],
)
def test_a_template_whose_form_depends_on_its_values_is_not_guessed_at(template):
    assert new_form_of_template(ORIGIN, template, TO_14) is None


def test_an_operation_does_not_count_on_the_empty_network_section_that_v1_13_lacks():
    text = rewritten("- {op: add, path: /machine/network/hostname, value: a}", Crossing(Minor(1, 12), Minor(1, 13)))
    assert yaml_text.load(text) == {"machine": {"network": {"hostname": "a"}}}


@pytest.mark.parametrize(
    ("flags", "username"),
    [
        ("", {"claim": "sub", "prefix": "https://a#"}),
        ("oidc-username-claim: email", {"claim": "email", "prefix": ""}),
        ("oidc-username-prefix: '-'", {"claim": "sub", "prefix": ""}),
        ("oidc-username-prefix: 'own:'", {"claim": "sub", "prefix": "own:"}),
    ],
)
def test_users_of_oidc_keep_their_names(flags, username):
    text = rewritten(
        f"cluster: {{apiServer: {{extraArgs: {{oidc-issuer-url: 'https://a', oidc-client-id: b, {flags}}}}}}}"
    )
    (issuer,) = yaml_text.load(text)["configuration"]["jwt"]
    assert issuer == {"issuer": {"url": "https://a", "audiences": ["b"]}, "claimMappings": {"username": username}}


def test_accepted_authorities_move_since_talos_would_ignore_them():
    document = yaml_text.load(rewritten("cluster: {acceptedCAs: [{crt: b3RoZXI=}]}"))
    assert (document["kind"], document["acceptedCAs"]) == ("KubeAPIServerCAConfig", ["other"])


def test_the_newest_form_that_the_contract_has_reached_takes_the_original_s_place():
    names = ["a.json", "a.k.yaml", "a.contract-v1.14.json.yaml", "a.contract-v1.12.k.yaml", "a.d.yaml"]
    names += ["a.contract-v1.14.k.yaml", "z.contract-v1.12.yaml"]

    def in_force(minor):
        return " ".join(path.name for path in variants.in_force(map(Path, names), Minor(1, minor)))

    assert in_force(11) == "a.d.yaml a.json a.k.yaml"
    assert in_force(13) == "a.d.yaml a.json a.contract-v1.12.k.yaml z.contract-v1.12.yaml"
    assert in_force(14) == "a.d.yaml a.contract-v1.14.json.yaml a.contract-v1.14.k.yaml z.contract-v1.12.yaml"


def test_a_reference_follows_the_bundle_and_one_to_nothing_is_refused():
    (patch,) = parse_patches(ORIGIN, "a: [{secret: {$bundle: secrets.key}}]")
    assert yaml_text.load(resolved(patch, Bundle({"secrets": {"key": "k"}}, "b")).text) == {"a": [{"secret": "k"}]}
    with pytest.raises(Refusal, match=r"a\.yaml: b has no secrets\.key"):
        resolved(patch, Bundle({}, "b"))


def test_only_a_stand_in_offers_its_secretbox_key_for_the_key_of_an_older_bundle():
    (patch,) = parse_patches(ORIGIN, "key: {$bundle: secrets.aescbcencryptionsecret}")
    stand_in = Bundle.stand_in("secrets: {secretboxencryptionsecret: k}")
    assert resolved(patch, stand_in).data == {"key": "k"}
    with pytest.raises(Refusal, match=r"has no secrets\.aescbcencryptionsecret"):
        resolved(patch, Bundle(stand_in.data, stand_in.source))
