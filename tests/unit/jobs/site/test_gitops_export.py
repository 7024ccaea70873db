from base64 import b64encode

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._config.basis import ClusterBasis
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.export import HEADER
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.network.export import wanted_files
from support.in_process import run_module
from support.offline import PaperCluster

MARKER = "marker-51c0de"
KEY = f"-----BEGIN EC PRIVATE KEY-----\n{MARKER}\n-----END EC PRIVATE KEY-----\n"


@pytest.fixture
def paper(tmp_path):
    return PaperCluster(tmp_path)


def files(paper, **variables):
    return wanted_files(paper.context(talos_cni="cilium", **variables).session, ClusterBasis("replaced", None))


def export(paper, **variables):
    return run_module(paper.directory, "gitops_export", options={"offline": True}, **variables)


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
