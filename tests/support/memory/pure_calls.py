"""Pure functions that a task calls a few times, and a session of tests thousands of times with the same arguments."""

import marshal
import pickle
from functools import lru_cache, partial

from ansible_collections.bronze.talos.plugins.module_utils._base import certificates, yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._clients import kubernetes

LOAD, LOAD_ALL, DUMP = yaml_text.load, yaml_text.load_all, yaml_text.dump
# In later versions, equal data gives different bytes depending on what else refers to it.
MARSHAL_VERSION = 2


def _load(parse, text):
    """Each caller gets its own copy, which it may change."""
    return pickle.loads(_parsed(parse, text)) if type(text) is str else parse(text)


@lru_cache(maxsize=2048)
def _parsed(parse, text):
    return pickle.dumps(parse(text))


def _dump(data, dumper=yaml_text.Dumper):
    try:
        key = marshal.dumps(data, MARSHAL_VERSION)
    except ValueError:
        # It holds more than plain data, so the real function has to judge it.
        return DUMP(data, dumper)
    return _dumped(key, dumper)


@lru_cache(maxsize=1024)
def _dumped(data, dumper):
    return DUMP(marshal.loads(data), dumper)


# The attributes to replace, each as (owner, name, value).
CACHED = [
    (yaml_text, "load", partial(_load, LOAD)),
    (yaml_text, "load_all", partial(_load, LOAD_ALL)),
    (yaml_text, "dump", _dump),
    (certificates, "key_of", lru_cache(maxsize=64)(certificates.key_of)),
    (kubernetes, "parsedate_to_datetime", lru_cache(maxsize=1)(kubernetes.parsedate_to_datetime)),
]
