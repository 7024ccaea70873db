"""From blank machines to a private repository that syncs, with `bootstrap/` and without kubectl."""

import base64
import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.lab import Lab, wait_until
from support.network import SYSTEM
from support.objects.bootstrap import WIDGET, WIDGETS, secret, text
from support.private_git import TOKEN, PrivateGit
from support.repository.git import Checkout, committable
from support.repository.sops import SopsKey, files_with


@pytest.fixture(scope="module", params=["argocd", pytest.param("flux", marks=pytest.mark.extended)])
def site(request, tmp_path_factory):
    options = {"controlplanes": 1, "workers": 0, "private_git": True, "gitops": request.param}
    with Lab(tmp_path_factory.mktemp("bootstrap"), **options) as lab:
        site = PrivateGit(lab, request.param)
        site.write_bootstrap()
        yield site


@pytest.mark.also_real
class TestPrivateRepository:
    def test_the_first_run_leaves_only_the_push(self, site):
        checkout = Checkout.init(site.directory)
        run = site.run("site", "-v", "--diff").says("bootstrap/ will be applied", "/root will be created")
        run.says("does not have clusters/lab/gitops yet", "Commit and push")
        assert site.lab.get("widget", "first", "tools")["spec"] == {"size": 1}
        assert site.late_object()
        assert not site.git_owns_cilium()

        password = site.password_file.read_text().strip()
        record = json.dumps(site.lab.get("configmap", "bronze-talos", SYSTEM))
        secrets = [TOKEN, password, *(base64.b64encode(each.encode()).decode() for each in (TOKEN, password))]
        assert not [each for each in secrets if each in run.output + record]
        assert files_with(site.cluster_dir, *secrets) == ["a.yaml", "git.yaml"]
        in_git = {name.removeprefix("clusters/lab/") for name in committable(checkout.directory)}
        assert {name for name in in_git if name.startswith("bootstrap/")} == {
            "bootstrap/late.yaml",
            "bootstrap/z/crds.yaml",
        }

    def test_the_warning_tells_when_a_plain_push_would_not_help(self, site):
        git_folder, play = site.directory / ".git", site.play([{"bronze.talos.gitops": {"step": "root"}}], hosts="cp1")
        git_folder.rename(moved := site.directory / "clusters" / ".git")
        site.run(play).says("set talos_gitops_path to lab/gitops")
        moved.rename(moved := site.directory / "no-checkout")
        site.run(play).says("Push a copy of")
        moved.rename(git_folder)

    def test_the_push_hands_the_export_to_git_and_nothing_is_left_to_do(self, site):
        pods = site.pod_uids()
        site.lab.command("commit")
        wait_until(site.git_owns_cilium, "the root to sync")
        warnings = []
        assert not site.module("gitops step=root", warnings=warnings)["changed"]
        assert (site.apply()["changed"], warnings) == (False, [])
        assert (site.pod_uids(), site.lab.audit()) == (pods, [])

    def test_a_wrong_credential_fails_by_name_and_the_right_one_gets_through(self, site):
        site.password_file.write_text("second-password-X7")
        site.write("bootstrap/git.yaml", text(site.login("mistyped-password-Y8")))
        assert site.apply()["changes"] == [
            f"Secret/{site.login()['metadata']['name']} in {site.namespace} differs in data.password"
        ]
        with pytest.raises(Refusal, match=r"does not accept the credential from bootstrap/ .*authentication required"):
            site.module("gitops step=root")
        assert "does not accept the credential" in site.warnings("talos_plan")
        site.write("bootstrap/git.yaml", text(site.login()))
        assert "differs in data.password" in site.plan_notes()
        site.apply()
        assert site.warnings("gitops step=root") == ""

    def test_what_git_manages_is_left_to_it(self, site):
        site.give_to_git(WIDGET | {"spec": {"size": 2}})
        site.password_file.write_text("rotated-through-git-Z9")
        site.give_to_git(site.login())
        assert not site.apply()["changed"]
        assert site.lab.get("widget", "first", "tools")["spec"] == {"size": 2}
        assert site.live_password() == "rotated-through-git-Z9"

    def test_an_edited_credential_gets_through_although_git_manages_it(self, site):
        revoked = site.login()
        site.password_file.write_text("after-a-leak-W0")
        site.write("bootstrap/git.yaml", text(site.login()))
        assert site.apply()["changed"]
        assert site.live_password() == "after-a-leak-W0"

        # The controller heals the Secret from the last commit that it has seen, and so locks itself out.
        site.give_to_git(revoked)
        site.delete_root()
        with pytest.raises(Refusal, match="does not accept the credential"):
            site.module("gitops step=root", talos_gitops_root=True)
        assert site.apply()["changed"]
        assert site.warnings("gitops step=root") == ""

    def test_a_key_that_leaves_the_file_goes_and_an_object_that_leaves_stays(self, site):
        site.write("bootstrap/a.yaml", text(secret(other=TOKEN)))
        site.apply()
        assert list(site.lab.get("secret", "first", "tools")["data"]) == ["other"]
        assert site.lab.get("widget", "first", "tools")

    def test_the_servers_refusal_of_a_secret_quotes_none_of_it(self, site):
        site.write("bootstrap/a.yaml", text(secret(other=TOKEN) | {"type": ["pin-1"]}))
        with pytest.raises(Refusal, match="Secret/first in tools: Kubernetes refused it") as refusal:
            site.apply()
        assert "pin-1" not in str(refusal.value)
        (site.cluster_dir / "bootstrap" / "a.yaml").write_text("")

    def test_no_root_is_added_where_git_has_cilium_by_other_means(self, site):
        site.delete_root()
        site.forget_root()
        assert not site.module("gitops step=root")["changed"]
        assert site.root() is None

    def test_no_root_is_created_while_git_may_hold_an_older_export(self, site):
        site.set(talos_gitops_root=True, talos_cilium_values={"MTU": 1400})
        play = site.play([{"bronze.talos.gitops": {"step": step}} for step in ("export", "root")], hosts="cp1")
        # The first time, only the run knows that the export was another. The second time, only the checkout does.
        site.run(play).says("Git may hold an older export")
        Checkout(site.directory).commit_all()
        site.set(talos_cilium_values={"MTU": 1300})
        site.module("gitops step=export")
        site.run(play).says("Git may hold an older export")
        assert site.root() is None
        Checkout(site.directory).commit_all()
        site.run(play)
        assert site.root()


@pytest.mark.extended
@pytest.mark.parametrize("controller", ["argocd", "flux"])
def test_one_run_syncs_a_pushed_export_with_encrypted_files_and_a_large_crd(tmp_path, controller):
    with Lab(tmp_path, controlplanes=1, workers=0, private_git=True, gitops=controller, in_memory=False) as lab:
        site, key = PrivateGit(lab, controller), SopsKey(tmp_path)
        site.environment |= key.environment
        (tmp_path / "password").write_text("vault-password")
        site.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(tmp_path / "password")
        vault = VaultLib([("default", VaultSecret(b"vault-password"))])
        key.encrypt("clusters/lab/bootstrap/git.sops.yaml", text(site.login()))
        site.write("bootstrap/first.yaml", vault.encrypt(text(secret(token=TOKEN))))
        # A client-side apply takes 256 KiB.
        large = json.loads(json.dumps(WIDGETS))
        large["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "word " * 80_000
        site.write("bootstrap/crd.json", json.dumps(large))
        site.write(
            "bootstrap/widget.yaml.j2", text(WIDGET | {"spec": {"owner": "{{ talos_cluster_name }}"}}).replace("'", '"')
        )
        site.run(site.play([{"bronze.talos.gitops": {"step": "export", "offline": True}}], hosts="cp1"))
        lab.command("commit")

        site.run("site", "--check").says("Secret/first in tools")
        assert lab.writes() == []
        run = site.run("site", "-vvv", "--diff")
        assert site.git_owns_cilium()
        assert lab.get("widget", "first", "tools")["spec"] == {"owner": "lab"}
        assert not [each for each in (TOKEN, site.live_password(), "Commit and push") if each in run.output]
        assert (
            files_with(site.home, TOKEN) + files_with(site.temporary, TOKEN) + files_with(site.cluster_dir, TOKEN) == []
        )
        assert site.run("site").changed == set()
        site.run("plan", talos_fail_on_drift=True)
        assert lab.audit() == []


def test_it_works_without_a_controller_and_a_root_comes_once_after_the_hand_over(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, private_git=True) as lab:
        site = PrivateGit(lab, "argocd")
        site.write("bootstrap/first.yaml", text(secret(token=TOKEN), WIDGET))
        with pytest.raises(Refusal, match="will not serve Widget"):
            site.module("talos_plan", talos_gitops="none")
        site.write("bootstrap/first.yaml", text(secret(token=TOKEN)))
        site.run("site", talos_gitops="none")
        assert lab.get("secret", "first", "tools")
        assert lab.get("namespace", "argocd") is None

        helm = site.module("gitops step=prepare_install")["helm"]
        lab.helm_install(helm["chart_ref"], helm["release_name"], helm["release_namespace"])
        assert site.module("gitops step=root")["deferred"] == ["the hand-over of Cilium is not done"]
        site.module("cni step=hand_over")
        # As the release's manual has it, the credential may still come by hand.
        assert "Argo CD has no credential that" in site.warnings("gitops step=root")
        assert site.root()["spec"]["syncPolicy"] == {"automated": {"selfHeal": True}}

        site.delete_root()
        site.write("bootstrap/git.yaml", text(site.login()))
        assert not site.module("gitops step=root")["changed"]
        site.forget_root()
        assert site.module("gitops step=root", check_mode=True)["changed"]
        assert "Application argocd/root will be created" in site.plan_notes()
        assert not site.module("gitops step=root", talos_gitops_root=False)["changed"]
        site.write("bootstrap/git.yaml", "")
        assert not site.module("gitops step=root")["changed"]
        assert site.root() is None
