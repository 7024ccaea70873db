"""What is said of `bootstrap/` without a cluster."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.bootstrap_folder import read_bootstrap
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.secrets import holds_plain_secret
from ansible_collections.bronze.talos.plugins.module_utils._contracts.gitops import RootState
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.gitops.checks import Checks
from lab.kube.objects import new, open_crd
from support.objects.bootstrap import WIDGET, WIDGETS, argocd_login, flux_login, secret, text
from support.offline import PaperCluster
from support.repository.git import Checkout
from support.repository.sops import SopsKey

URL, PASSWORD = "https://git.example/team/cluster.git", "hunter2-Xq7"
CHART = [open_crd("argoproj.io", "AppProject", "appprojects", ["v1alpha1"], "Namespaced"), new("v1", "ConfigMap", "cm")]
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: b}\n"


@pytest.fixture
def paper(tmp_path):
    return PaperCluster(tmp_path, talos_gitops_repo=URL)


def problems(paper, *objects):
    paper.write("bootstrap/a.yaml", text(*objects))
    session = paper.context().session
    checks = Checks(session, read_bootstrap(session), None, CHART)
    return " ".join(map(str, [*checks.problems(), *checks.unknown_kinds()]))


def root_with(paper, *objects, **variables):
    paper.write("bootstrap/a.yaml", text(*objects))
    session = paper.context(**variables).session
    root, found = session.gitops.root(), read_bootstrap(session)
    names = [each["metadata"]["name"] for each in root.credentials(found.values())]
    return names, " ".join(map(str, root.credential_warnings(found)))


def test_definitions_and_namespaces_come_first_and_other_files_are_not_read(paper):
    paper.write("bootstrap/a.yaml", b"\xef\xbb\xbf" + text(WIDGET).replace("\n", "\r\n").encode())
    paper.write("bootstrap/z/b.YML", text({"kind": "List", "items": [new("v1", "Namespace", "tools"), WIDGETS]}))
    for name in ("README.md", "a.yaml~", ".a.yaml", "#a.yaml", ".old/a.yaml", "empty.yaml"):
        paper.write(f"bootstrap/{name}", "" if name == "empty.yaml" else "{")
    kinds = [each["kind"] for each in read_bootstrap(paper.context().session).values()]
    assert kinds == ["CustomResourceDefinition", "Namespace", "Widget"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{SECRET}stringData: {{pin: 918273}}", "stringData.pin is not text"),
        (f"{SECRET}stringData: {{pin: }}", "stringData.pin has no value"),
        (f"{SECRET}data: {{pin: '918273!'}}", "data.pin is not base64"),
        (f"{SECRET}stringData: '918273'", "stringData is not a mapping"),
        (f"{SECRET}stringData:\n  pin: !918273", "line 5"),
        (f"{SECRET}---\n{SECRET}", "it is also in bootstrap/a.yaml"),
        ("kind: Kustomization\napiVersion: kustomize.config.k8s.io/v1beta1", "plain Kubernetes objects only"),
    ],
)
def test_a_bad_file_is_named_without_its_values(paper, content, cause):
    paper.write("bootstrap/a.yaml", content)
    with pytest.raises(Refusal, match=rf"^bootstrap/a\.yaml: .*{cause}") as refusal:
        read_bootstrap(paper.context().session)
    assert "918273" not in str(refusal.value)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (WIDGET, "will not serve Widget as example.com/v1"),
        (new("v1", "Secrets", "a", "b"), "will not serve Secrets"),
        (new("snapshot.storage.k8s.io/v1", "VolumeSnapshotClass", "a"), "will not serve VolumeSnapshotClass"),
        (new("v1", "Secret", "a"), "names no namespace"),
        (new("argoproj.io/v1alpha1", "AppProject", "a"), "names no namespace"),
        (new("v1", "Secret", "Git_Login", "b"), "does not take this name"),
        (new("v1", "Secret", "a", "a/b"), "no namespace can have this name"),
        (new("v1", "ConfigMap", "cm", "argocd"), "the chart of Argo CD has it too"),
    ],
)
def test_what_could_not_be_applied_is_named(paper, manifest, cause):
    assert cause in problems(paper, manifest)


def test_a_kind_may_come_from_the_folder_the_chart_or_a_manifest_of_talos(paper):
    project, role = new("argoproj.io/v1alpha1", "AppProject", "a", "argocd"), "rbac.authorization.k8s.io/v1"
    assert problems(paper, WIDGET, WIDGETS, project, new(role, "ClusterRole", "system:Mine")) == ""
    paper.write("group_patches/all/crds.yaml", "cluster: {extraManifests: ['https://example.com/crds.yaml']}")
    assert problems(paper, WIDGET) == ""


@pytest.mark.parametrize(
    ("login", "warning"),
    [
        (argocd_login("HTTPS://git.example/team/cluster", PASSWORD), ""),
        (argocd_login("https://git.example/team", PASSWORD, "repo-creds"), ""),
        (argocd_login(f"{URL}/", PASSWORD), "its url does not match"),
        (argocd_login("https://git.example/team", PASSWORD), "its url does not match"),
        (argocd_login(URL, PASSWORD, namespace="argo-cd"), "not in the namespace argocd"),
        (argocd_login(URL, PASSWORD, project="apps"), "another project"),
        (secret("git", "argocd", url=URL, password=PASSWORD), "lacks the label"),
    ],
)
def test_argocd_finds_its_credential_by_the_url(paper, login, warning):
    names, warnings = root_with(paper, login)
    assert (names, warning in warnings, bool(warnings)) == ([] if warning else ["git"], True, bool(warning))


def test_both_forms_of_an_ssh_address_are_the_same_for_argocd(paper):
    login = argocd_login("git@git.example:team/cluster.git", PASSWORD)
    assert root_with(paper, login, talos_gitops_repo="ssh://git@git.example/team/cluster") == (["git"], "")


def test_flux_gets_a_password_only_if_its_name_or_the_variable_says_that_it_is_for_git(paper):
    paper.set(talos_gitops="flux")
    charts = flux_login(PASSWORD, "charts")
    assert root_with(paper, charts, flux_login(PASSWORD, "flux-system")) == (["flux-system"], "")
    assert root_with(paper, charts, talos_flux_git_secret="charts") == (["charts"], "")
    names, warning = root_with(paper, charts)
    assert (names, "set talos_flux_git_secret to charts" in warning) == ([], True)
    with pytest.raises(Refusal, match="each of github, gitlab"):
        root_with(paper, flux_login(PASSWORD, "github"), flux_login(PASSWORD, "gitlab"))
    names, warning = root_with(paper, secret("key", "flux-system", identity="x"), talos_gitops_repo="ssh://git@host/a")
    assert (names, "identity and known_hosts" in warning) == (["key"], True)


def test_a_checkout_without_the_ignored_credential_does_not_export_a_root_without_it(paper):
    path = paper.write("bootstrap/git.yaml", text(flux_login(PASSWORD)))
    assert paper.context(talos_gitops="flux").session.gitops.documents([])["root"][0]["spec"]["secretRef"]
    path.unlink()
    with pytest.raises(Refusal, match="this checkout lacks it"):
        paper.context(talos_gitops="flux").session.gitops.documents([])


@pytest.mark.parametrize(
    ("content", "is_template", "is_plain"),
    [
        (f"{SECRET}stringData: {{url: a, password: b}}", False, True),
        (f"{SECRET}stringData: {{url: a, type: git}}", False, False),
        (f"{SECRET}stringData:\n  username: a\n  password: {{{{ vault_password | to_json }}}}", True, False),
        (f"{SECRET}stringData:\n  {{% if a %}}\n  a: '{{{{ a }}}}'\n  {{% endif %}}\n  password: b", True, True),
        (f"{SECRET}stringData: {{", False, True),
        ("kind: secret\nstringData: {password: b}", False, True),
        (text({"kind": "List", "items": [secret(token="a")]}), False, True),
        ("kind: HelmRelease\nspec: {valuesFrom: [{kind: Secret, name: a}]}", False, False),
    ],
)
def test_only_a_value_that_is_spelt_out_keeps_a_file_from_git(content, is_template, is_plain):
    assert holds_plain_secret(content, is_template=is_template) is is_plain


@pytest.mark.parametrize(
    ("message", "phase"),
    [
        ("ssh: handshake failed: ssh: unable to authenticate, attempted methods [none publickey]", "rejected"),
        ("failed to list refs: repository not found", "rejected"),
        ("failed exit status 128: fatal: Authentication failed for 'https://git.example/a.git/'", "rejected"),
        ("unable to resolve 'main' to a commit SHA", "unpushed"),
        ("ssh: handshake failed: knownhosts: key is unknown", "failed"),
    ],
)
def test_an_error_from_git_is_sorted_by_its_remedy(message, phase):
    assert RootState.of_error(message).phase == phase


@pytest.mark.extended
def test_validate_needs_no_key_and_warns_of_a_plain_secret_in_git(paper):
    paper.set(talos_gitops="none")
    SopsKey(paper.directory).encrypt("clusters/lab/bootstrap/crds.yaml", text(WIDGETS))
    paper.write("bootstrap/a.yaml", text(WIDGET, secret(token=PASSWORD)))
    paper.write("bootstrap/b.yaml.j2", text(secret("b", token="{{ vault_token }}")))
    paper.write("bootstrap/c.yaml.txt", "")
    paper.inventory.write_text(
        paper.inventory.read_text().replace(
            "  vars:\n", '  vars:\n    vault_token: !vault "$ANSIBLE_VAULT;1.1;AES256\\n00"\n'
        )
    )
    Checkout.init(paper.directory).commit_all()
    run = paper.run("validate").says("bootstrap/crds.yaml, which is encrypted", "the kind of bootstrap/a.yaml: Widget")
    run.says("a.yaml: it holds secrets in plain text, and Git tracks it", "c.yaml.txt: this file is not applied")
    run.says("bootstrap/b.yaml.j2, which")
    assert PASSWORD not in run.output
