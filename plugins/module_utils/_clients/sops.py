"""The real sops, on content in memory."""

import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from .._base.errors import Problem, Refusal, TalosError
from .._base.text import read_file
from .._base.yaml_text import dig
from .program import Output, Piped, Program

ENCRYPTED_VALUE = "ENC[AES256_GCM,"
# At the top level: a plain patch may embed an encrypted manifest.
METADATA = re.compile(r'^(?:sops:|sops_version=|\[sops\]$)|\A\s*\{(?s:.)*[^\\]"sops"\s*:', re.MULTILINE)
FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".env": "dotenv", ".ini": "ini"}
# The fields that name a master key in a file's metadata, by the kind of key.
KEY_FIELDS = {
    "age": ("recipient",),
    "pgp": ("fp",),
    "kms": ("arn",),
    "gcp_kms": ("resource_id",),
    "hckms": ("key_id",),
    "azure_kv": ("vault_url", "name"),
    "hc_vault": ("vault_address", "engine_path", "key_name"),
}
NO_KEY = 128
RESTORE_IT = "If it was edited without sops, restore it from Git."
# A hardware token may wait for a touch.
TIMEOUT = 120


def is_encrypted(text: str) -> bool:
    return ENCRYPTED_VALUE in text and bool(METADATA.search(text))


class Sops:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._program = Program("sops", "Install sops 3.9 or later.", environment)

    def decrypt(self, text: str, path: Path) -> str:
        """`path` gives the format, and the name in messages."""
        done = self._run(path, ["--decrypt"], text)
        if done.code == NO_KEY:
            remedy = "Give this run one of its keys, such as through SOPS_AGE_KEY_FILE."
            raise Refusal(Problem(str(path), "it is encrypted with SOPS, and no key at hand opens it", remedy))
        if done.code:
            raise Refusal(Problem(str(path), f"sops cannot decrypt it: {_first_line(done)}", RESTORE_IT))
        return done.stdout

    def encrypt(self, text: str, like: Path) -> str:
        """Encrypt YAML by the creation rule for `like`. sops looks for `.sops.yaml` from its working directory up."""
        like = like.absolute()
        folder = next(each for each in like.parents if each.is_dir())
        done = self._run(like, ["--encrypt", "--filename-override", str(like)], text, folder, "yaml")
        if done.code:
            remedy = "It needs a creation rule for this path, in a .sops.yaml in its folder or above."
            raise Refusal(Problem(str(like), f"sops cannot encrypt for it: {_first_line(done)}", remedy))
        if like.is_file() and (dropped := _recipients(read_file(like)) - _recipients(done.stdout)):
            cause = f"its creation rule in .sops.yaml lacks {', '.join(sorted(dropped))}, who would lose access"
            remedy = f"Add them to the rule. If they should lose access, run `sops updatekeys {like}` first."
            raise Refusal(Problem(str(like), cause, remedy))
        return done.stdout

    def _run(self, path: Path, options: list[str], text: str, folder: Path | None = None, form: str = "") -> Output:
        form = form or FORMATS.get(path.suffix.lower(), "binary")
        arguments: list[str | Piped] = [*options, "--input-type", form, "--output-type", form, Piped(text)]
        try:
            return self._program.run(arguments, TIMEOUT, folder)
        except TalosError as error:
            raise Refusal(Problem(str(path), f"it takes SOPS, and {error}")) from None


def _recipients(content: str | bytes) -> set[str]:
    """Return the master keys that open an encrypted YAML file, of every kind and in every key group."""
    try:
        metadata = dig(next(yaml.load_all(content, yaml.CSafeLoader), None), "sops", default={})
    except yaml.YAMLError:
        return set()
    groups = [metadata, *dig(metadata, "key_groups", default=[])]
    return {
        "/".join(str(key.get(field, "")) for field in fields)
        for group in groups
        for kind, fields in KEY_FIELDS.items()
        for key in dig(group, kind, default=[])
    }


def _first_line(done: Output) -> str:
    return done.stderr.strip().partition("\n")[0].partition(". File has")[0]
