"""A cluster from before Talos 1.3 may still read Kubernetes's Secrets with an AES-CBC key, beside its newer one.

talosctl refuses a bundle with both keys, and no longer writes the old one to a config. So a patch carries that.
"""

from ...._base import yaml_text

IN_CONFIG = "aescbcEncryptionSecret"
IN_BUNDLE = "aescbcencryptionsecret"
NEWER_KEY = "secretboxencryptionsecret"


def with_one_key(bundle: str) -> str:
    data = yaml_text.load(bundle)
    if not (data["secrets"].get(IN_BUNDLE) and data["secrets"].get(NEWER_KEY)):
        return bundle
    del data["secrets"][IN_BUNDLE]
    return yaml_text.dump(data)
