"""The lab's identifiers. An in-memory lab seeds them, so that a run can be repeated."""

import random
import uuid

SOURCE = random.Random()


def uuid4() -> uuid.UUID:
    return uuid.UUID(int=SOURCE.getrandbits(128), version=4)


def token_hex(size: int) -> str:
    return SOURCE.randbytes(size).hex()
