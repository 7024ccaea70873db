"""What output shows of the part of a URL before its host."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.redaction import mask_patterns


@pytest.mark.parametrize(
    ("user", "shown"),
    [
        ("git", "git"),
        ("git:password", "<redacted>"),
        ("git@example.test:password", "<redacted>"),
        ("me:git", "<redacted>"),
        ("a-token-ending-in-git", "<redacted>"),
    ],
)
def test_only_the_user_git_without_a_password_is_shown(user, shown):
    assert mask_patterns(f"ssh://{user}@example.test:22/lab.git") == f"ssh://{shown}@example.test:22/lab.git"
