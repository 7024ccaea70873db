"""The one place that turns a user's file into text, whatever editor saved it."""

import io
import json

from .errors import Problem, Refusal

LARGEST_FILE = 16 * 2**20


def as_text(content: bytes, errors: str = "replace") -> str:
    """Return the text with plain newlines. YAML allows the same encodings as JSON, and marks them the same way."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()


def decode(content: bytes, source: str) -> str:
    """Like `as_text`, but refuse a file that is too large or has invalid bytes."""
    if len(content) > LARGEST_FILE:
        remedy = "Load large manifests from a URL or through Argo CD."
        raise Refusal(Problem(source, "it is larger than 16 MiB", remedy))
    try:
        return as_text(content, "strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {error.encoding.upper()}"
        raise Refusal(Problem(source, cause, "Save the file as UTF-8.")) from None
