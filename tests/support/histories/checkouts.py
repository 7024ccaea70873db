"""The project in Git, with its bundle under SOPS, and a teammate's checkout that is updated only now and then."""

import re
import shutil
from unittest import mock

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._clients.sops import Sops
from support.repository.git import Checkout
from support.repository.sops import SopsKey

BUNDLE = "secrets.sops.yaml"
# Only the cluster folder, since the history's edits of the inventory stand for committed ones.
DISCARDING = (("restore", "clusters"), ("clean", "-fd", "clusters"), ("stash", "--include-untracked", "--", "clusters"))


def decrypting_once():
    """Return a patch with which sops decrypts each text only once. All runs of a history have the same key."""
    decrypt, known = Sops.decrypt, {}

    def remembering(sops, text, path):
        if text not in known:
            known[text] = decrypt(sops, text, path)
        return known[text]

    return mock.patch.object(Sops, "decrypt", remembering)


class Checkouts:
    def __init__(self, directory):
        self.key, self._own = SopsKey(directory), Checkout.init(directory)
        self._teammate = None
        self._decrypted = {}

    def share(self):
        self._own.commit_all()
        self._teammate = self._own.clone(self._own.directory / "home" / "teammate")

    def checkout(self, is_teammate):
        return self._teammate if is_teammate else self._own

    def folder(self, is_teammate):
        return self.checkout(is_teammate).directory / "clusters" / "lab"

    def bundles(self, pattern=f"**/{BUNDLE}"):
        """Of both checkouts."""
        paths = (path for is_teammate in (False, True) for path in self.folder(is_teammate).glob(pattern))
        return [self._bundle(path) for path in paths]

    def _bundle(self, path):
        content = path.read_bytes()
        if content not in self._decrypted:
            self._decrypted[content] = yaml.load(self.key.decrypt(path), yaml.CSafeLoader)
        return self._decrypted[content]

    def is_stale(self, is_teammate):
        """Whether a finished rotation, in either checkout, has replaced this one's bundle."""
        own = self._bundle(self.folder(is_teammate) / BUNDLE)
        return own in self.bundles(f"bundles/until-*/{BUNDLE}")

    def has_outdated_talosconfig(self) -> bool:
        """Whether the user's own is from another CA than the bundle beside it, as after a teammate's rotation."""
        folder = self.folder(is_teammate=False)
        return self._bundle(folder / BUNDLE)["certs"]["os"]["crt"] not in (folder / "out" / "talosconfig").read_text()

    def commit(self):
        self._own.commit_all()

    def pull(self):
        self._teammate.git("fetch")
        self._teammate.git("reset", "--hard", "origin/main")

    def follow(self, text, is_teammate):
        """Does what a message says about the bundle. Returns the checkout to go on in, or None if it says nothing."""
        if found := re.search(r"The cluster's is (\S+): copy it to (\S+\.yaml)", text):
            shutil.copy(found[1], found[2])
            return is_teammate
        if "Go on where it was begun" in text:
            return not is_teammate
        if re.search(r"[Gg]et the new bundle from whoever made it", text):
            shutil.copy(max(self.folder(not is_teammate).glob(f"bundles/since-*/{BUNDLE}")), self.folder(is_teammate))
            return is_teammate
        return None
