"""JSON6902 lists. talosctl refuses them on a config with several documents, so they are applied here."""

from typing import Any

import jsonpatch
import jsonpointer

from ..._clients.talosctl import ConfigRejected
from ..._talos.machine_config import MAIN, MachineConfig
from .patch import Patch

FAILURES = (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError, KeyError)
CAUSES: dict[type[Exception], str] = {
    jsonpatch.InvalidJsonPatch: "it is not a valid JSON6902 operation",
    jsonpatch.JsonPatchTestFailed: "the test does not hold",
}


def apply_json_patch(config: MachineConfig, patch: Patch) -> MachineConfig:
    main = config.main
    for number, operation in enumerate(patch.data, start=1):
        try:
            main = jsonpatch.apply_patch(main, [_as_talos_reads(operation, main)])
        except FAILURES as error:
            # The library's own message quotes the document, keys and all.
            cause = CAUSES.get(type(error), "the path does not exist in the v1alpha1 document")
            raise ConfigRejected(f"operation {number} ({operation['op']} {operation.get('path')}): {cause}") from None
    if not isinstance(main, dict):
        raise ConfigRejected("it replaces the v1alpha1 document with something that is not a mapping")
    return config.with_document(MAIN, main)


def _as_talos_reads(operation: dict[str, Any], main: Any) -> dict[str, Any]:
    """Its library replaces a key that a mapping lacks."""
    if operation["op"] != "replace" or not operation.get("path"):
        return operation
    parent, _ = jsonpointer.JsonPointer(operation["path"]).to_last(main)
    return {**operation, "op": "add"} if isinstance(parent, dict) else operation
