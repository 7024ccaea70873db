from base64 import b64encode

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.export import HEADER
from ansible_collections.bronze.talos.plugins.module_utils._config.render import ClusterInputs
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.network.export import wanted_files
from ansible_collections.bronze.talos.plugins.modules import gitops
from support.in_process import run_module
from support.offline import PaperCluster

MARKER = "marker-51c0de"
KEY = f"-----BEGIN EC PRIVATE KEY-----\n{MARKER}\n-----END EC PRIVATE KEY-----\n"


@pytest.fixture
def paper(tmp_path):
    return PaperCluster(tmp_path)


def files(paper, **variables):
    return wanted_files(paper.context(talos_cni="cilium", **variables).session, ClusterInputs("replaced", None))


def export(paper, **variables):
    return run_module(paper.directory, "gitops step=export", options={"offline": True}, **variables)


def test_the_order_of_the_inventorys_keys_does_not_change_the_bytes(paper):
    first, second = ({"MTU": 1400, "devices": "eth+"}, {"devices": "eth+", "MTU": 1400})
    assert files(paper, talos_cilium_values=first) == files(paper, talos_cilium_values=second)


@pytest.mark.parametrize("url", ["https://git.example/a.git", "ssh://git@git.example/a.git", "git@git.example:a.git"])
def test_the_root_application_follows_the_exported_folder(paper, url):
    assert "root.yaml" not in files(paper)
    spec = yaml.safe_load(files(paper, talos_gitops_repo=url)["root.yaml"])["spec"]
    assert spec["source"] == {"repoURL": url, "path": "clusters/lab/gitops", "targetRevision": "HEAD"}
    assert spec["syncPolicy"] == {"automated": {"selfHeal": True}}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"talos_gitops_repo": f"https://me:{MARKER}@git.example/a.git"}, "holds credentials"),
        ({"talos_gitops_repo": f"https://{MARKER}@git.example/a.git"}, "holds credentials"),
        ({"talos_gitops_repo": f"ssh://git:{MARKER}@git.example/a.git"}, "holds credentials"),
        ({"talos_cilium_values": {"etcd": {"endpoints": [f"https://me:{MARKER}@etcd.example"]}}}, "a URL with"),
        ({"talos_cilium_values": {"extra": [{"kind": "Secret", "stringData": {"a": MARKER}}]}}, "a Secret"),
        ({"talos_cilium_values": {"extra": [f"kind: Secret\nstringData: {{a: {MARKER}}}"]}}, "a Secret"),
        ({"talos_cilium_values": {"tls": {"ca": {"key": KEY}}}}, "tls.ca.key: a private key"),
        ({"talos_cilium_values": {"tls": {"ca": {"key": b64encode(KEY.encode()).decode()}}}}, "a private key"),
    ],
)
def test_secrets_are_refused_and_not_printed(paper, variables, message):
    with pytest.raises(Refusal, match=message) as refusal:
        files(paper, **variables)
    assert MARKER not in str(refusal.value)


def test_a_file_that_is_no_longer_exported_goes_and_the_users_own_stays(paper):
    repository = {"talos_gitops_repo": "https://git.example/a.git"}
    own, root = paper.write("gitops/mine.yaml", "kind: Application\n"), paper.cluster_dir / "gitops" / "root.yaml"
    assert export(paper, check_mode=True, **repository)["changed"]
    assert not root.exists()
    assert export(paper, **repository)["files"] == [str(root)]
    assert not export(paper, **repository)["changed"]
    assert export(paper)["changed"]
    assert list(own.parent.iterdir()) == [own]


def test_variables_that_do_not_fit_the_cni_cost_no_exported_file(paper):
    exported = paper.write("gitops/cni.yaml", f"{HEADER}kind: Application\n")
    with pytest.raises(Refusal, match="talos_cni_custom: the preset custom needs it"):
        export(paper, talos_cni="custom")
    assert exported.exists()


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"privateRegistry": {"registryPasswd": "sesame"}}, "privateRegistry.registryPasswd"),
        ({"registry": {"password": 1234}}, "registry.password"),
        ({"extraEnv": [{"name": "API_TOKEN", "value": "sesame"}]}, r"extraEnv\[0\].value"),
        ({"oauth": {"secret": "9f3a77b2c4d1e5"}}, "oauth.secret"),
        ({"settings": "user: me\npassword: sesame\n"}, "settings.password"),
    ],
)
def test_a_password_in_plain_values_is_refused_by_its_path(paper, values, path):
    with pytest.raises(Refusal, match=f"values.{path}: a password, token or key") as refusal:
        files(paper, talos_cilium_values=values)
    assert "sesame" not in str(refusal.value)


def test_names_of_secrets_and_values_that_a_secret_also_holds_are_exported(paper):
    values = {
        "backupTargetCredentialSecret": "minio-7f9c2b4d",
        "privateRegistry": {"registrySecret": "regcred", "registryPasswd": None},
        "automountServiceAccountToken": True,
        "extraEnv": [{"name": "API_TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}}],
        "podLabels": {"environment": "production"},
        "host": "storage.example.com",
    }
    url = "https://git.example/a.git"
    session = paper.context(talos_cni="cilium", talos_cilium_values=values, talos_gitops_repo=url).session
    session.redactor.learn({"kind": "Secret", "stringData": {"url": url, "namespace": "kube-system"}})
    session.redactor.learn_encrypted(str(paper.cluster_dir / "host_patches/w1/a.yaml"), [("host", values["host"])])
    assert "minio-7f9c2b4d" in wanted_files(session, ClusterInputs("replaced", None))["cilium.yaml"]


def test_a_manifest_under_vault_is_not_exported_in_plain_text(paper):
    manifest = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{licence: {MARKER}}}}}"
    encrypted = paper.write("cilium/licence.yaml", "$ANSIBLE_VAULT;1.1;AES256\n")
    session = paper.context(talos_cni="cilium").session
    session.controller.read = lambda path: manifest.encode() if path == encrypted else path.read_bytes()
    with pytest.raises(Refusal, match=r"cilium-objects.yaml: data.licence: it comes from Ansible Vault"):
        wanted_files(session, ClusterInputs("replaced", None))


def test_the_diff_hides_a_password_that_an_earlier_export_wrote(paper):
    paper.write("gitops/longhorn.yaml", f"{HEADER}helm:\n  values: |\n    registryPasswd: {MARKER}\n")
    context = paper.context(talos_gitops_repo="https://git.example/a.git")
    context.shows_diff = True
    assert "registryPasswd: <redacted>" in str(
        context.redactor.mask(gitops.run({"step": "export", "offline": True}, context))
    )
