"""Recognising a secret that this run does not know, by its form or by the words before it."""

import re
from collections.abc import Iterator

from ..._config.log_secrets import LOGGED_SECRETS
from ..._config.redaction import SECRET_LINE, SECRET_TEXT

# The first group of each stays.
SECRETS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?s)()-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----",
        r"(?i)(\b(?:serial(?:[ _]?(?:number|no))?|s/n|wwid|wwn)\\?\"? ?(?:[:=]+|in) ?)\S.*",
        r"(?i)(\bserial )[\w-]*\d[\w-]*",
        r"(/dev/disk/by-(?:id|uuid|partuuid)/)[^\s\"\\]+",
    )
)
BASE64 = re.compile(r"[A-Za-z0-9+/_-]{20,}={0,2}")
PART = re.compile(r"[A-Za-z0-9]{8,}")
# The words of Linux and Kubernetes that have digits in them: devices, times, sizes, API versions and a few others.
TECHNICAL = re.compile(
    r"""(?x) nvme\d+(?:[cnp]\d+)* | mmcblk\d+(?:p\d+)? | (?:en|wl)(?:[ospfvd]\d+|np\d+)+ | 0x[\da-f]{1,16}
    | [\dT]+Z? | (?:\d+(?:[hms]|[mun]s))+ | \d+(?:[KMGTP]i?B?|[kMG]?Hz) | v\d+(?:alpha|beta)\d+"""
)
DIGITS_IN_WORDS = re.compile(
    r"(?i)k8s|ipv[46]|[xa]509|sha(?:256|512)|ext4|utf8|i?nt(?:32|64)|base64|tcp6|v1(?=[A-Z]|$)"
)
# The names that Kubernetes makes for a Deployment's pods have no vowels.
POD_HASH = re.compile(r"[bcdf4-9]{8,10}")
SYLLABLES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
LONGEST_WITHOUT_JUDGING = 11


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in (*SECRETS, *LOGGED_SECRETS, *SECRET_TEXT, SECRET_LINE):
        yield from ((found.end(1), found.end()) for found in pattern.finditer(text) if found.end() > found.end(1))


def looks_random(part: str) -> bool:
    """Judge a run of letters and digits. In doubt it is a key, a token or an identifier, and no word."""
    if TECHNICAL.fullmatch(part) or POD_HASH.fullmatch(part):
        return False
    letters = DIGITS_IN_WORDS.sub("", part)
    if not letters.isalpha():
        return bool(letters)
    if len(letters) <= LONGEST_WITHOUT_JUDGING:
        return False
    vowels = sum(letter in "aeiouy" for letter in letters.lower())
    return len(letters) < 3 * len(SYLLABLES.findall(letters)) or 5 * vowels < len(letters)


def is_random_base64(text: str) -> bool:
    """Its slashes and signs may leave parts that are too short to be judged one by one."""
    has_both_cases = text != text.lower() and text != text.upper()
    return has_both_cases and any(map(looks_random, PART.findall(text)))
