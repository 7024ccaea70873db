"""`$bundle: secrets.secretboxencryptionsecret` in a patch stands for that value, so the patch holds no copy of it."""

from typing import Any

from ..._base.errors import Problem, Refusal
from ..._base.yaml_text import dig
from ..._talos.bundle import Bundle
from ..paths import leaves, show
from .patch import Patch

KEY = "$bundle"
OLDER_KEY = "secrets.aescbcencryptionsecret"


def with_references(data: Any, bundle: Bundle) -> Any:
    places = {value: show(path) for path, value in leaves(bundle.data) if value and isinstance(value, str)}

    def replaced(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replaced(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(replaced, value))
        return {KEY: places[value]} if value in places else value

    return replaced(data)


def resolved(patch: Patch, bundle: Bundle) -> Patch:
    def replaced(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(replaced, value))
        if not isinstance(value, dict):
            return value
        if list(value) != [KEY]:
            return {key: replaced(child) for key, child in value.items()}
        if not isinstance(found := dig(bundle.data, *str(value[KEY]).split(".")), str):
            # It stands in for a bundle that may be older, and have a key of another kind.
            if bundle.is_stand_in and value[KEY] == OLDER_KEY:
                return bundle.data["secrets"]["secretboxencryptionsecret"]
            cause = f"{bundle.source} has no {value[KEY]}"
            raise Refusal(Problem(patch.origin.source, cause, f"After {KEY}, name a value that the bundle has."))
        return found

    if KEY not in patch.text or (data := replaced(patch.data)) == patch.data:
        return patch
    return Patch(patch.origin, Patch.from_data(patch.origin, data).text, data, patch.first_line, is_verbatim=False)
