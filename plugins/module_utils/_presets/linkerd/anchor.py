"""Where Linkerd's trust anchor is kept: like the secrets bundle, and never less safely."""

from pathlib import Path

from ..._base.certificates import Authority, parse_anchor
from ..._base.errors import Problem, Refusal
from ..._clients.files import write_secret
from ..._cluster.durability import require_durable
from ..._cluster.session import Session
from .pki import ec_key_pem

VARIABLE = "talos_linkerd_trust_anchor"
VAULT_HEADER = b"$ANSIBLE_VAULT;"


def anchor_path(session: Session) -> Path:
    return session.cluster.folder.root / "linkerd-trust-anchor.pem"


def anchor_source(session: Session) -> str:
    return VARIABLE if session.settings.linkerd_trust_anchor else str(anchor_path(session))


def read_anchor(session: Session) -> Authority | None:
    path, given = anchor_path(session), session.settings.linkerd_trust_anchor
    # A broken link is an anchor that cannot be read, never a missing one.
    if not (given or path.exists() or path.is_symlink()):
        return None
    try:
        return parse_anchor(given.encode() if given else session.controller.read(path))
    except ValueError as error:
        raise Refusal(Problem(anchor_source(session), str(error), "Restore it from your backup.")) from None


def store_anchor(session: Session, anchor: Authority) -> None:
    path = anchor_path(session)
    require_durable(session, path, "Linkerd's trust anchor", f"Create it elsewhere, and pass it as {VARIABLE}.")
    content = anchor.pem + ec_key_pem(anchor)
    if _must_encrypt(session):
        content = session.controller.encrypt(content)
    if session.check_mode:
        return
    if not write_secret(path, content):
        raise Refusal(Problem(str(path), "another run has just created it", "Run site.yml again."))
    session.say(f"created {path}. Guard it and back it up like the secrets bundle")


def _must_encrypt(session: Session) -> bool:
    if session.settings.encrypt_secrets is True:
        return True
    bundle, is_given = session.cluster.folder.secrets, session.settings.secrets is not None
    if is_given or (bundle.is_file() and session.files.read(bundle).ciphertext):
        store = "talos_secrets" if is_given else "SOPS"
        cause = f"the bundle comes from {store}, so a new trust anchor would be the only key in a plain file"
        raise Refusal(Problem(VARIABLE, cause, "Set it from the same store, or set talos_encrypt_secrets to true."))
    return bundle.is_file() and bundle.read_bytes().startswith(VAULT_HEADER)
