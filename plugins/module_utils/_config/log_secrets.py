"""The forms in which programs log secrets, such as a workload's, that this run cannot know by their value."""

import re

from .redaction import HIDDEN, mask_patterns

# The first group of each stays.
LOGGED_SECRETS = tuple(
    re.compile(pattern)
    for pattern in (
        r"()\beyJ[\w-]+\.[\w-]+\.[\w-]*",
        r"(?i)()AGE-SECRET-KEY-\w+",
        # The tokens of Talos and of a kubelet's bootstrap.
        r"()\b[a-z0-9]{6}\.[a-z0-9]{16}\b",
        r"(?i)(\b(?:bearer|basic) )[^\s\"\\]{8,}",
        r"(?i)(\b(?:authorization|cookie|credentials?|psk|pwd|pass|auth)\\?[\"']?[:=] ?)\S.*",
        r"(?i)(\bpass(?:word|phrase) (?:is )?\\?[\"'`])[^\"'`]+",
        r"(://[^\s?\"]+\?)[^\s\"\\]+",
        # The kernel and init repeat their arguments and environment, and the kubelet a container that fails to start.
        r"(?i)((?:command line|cmdline)(?: parameters)?\W).*",
        r"(with (?:arguments|environment):).*(?:\n.*\]: {3,}\S.*)*",
        r"(&(?:Ephemeral)?Container\{).*?(?=\} start failed|\n|$)",
        # A field in JSON, or in a struct as Go prints it. A space after the colon begins an error's reason instead.
        r"(?i)((?:secret|token|passw(?:or)?d|passphrase|api_?key)(?:\\?\": ?\\?\"|[:=]\\?\"|:(?! )))[^\s\"\\}]+",
        r"(invalid argument \\?\").*?(?=\\?\" for \\?\"-[\w-]*(?:token|secret|password|key)\b)",
    )
)


def mask_log_line(line: str) -> str:
    for pattern in LOGGED_SECRETS:
        line = pattern.sub(rf"\1{HIDDEN}", line)
    return mask_patterns(line)
