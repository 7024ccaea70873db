"""macOS lets a process open 256 files by default, which a task's sockets and programs can exceed."""

import resource
from contextlib import suppress

# macOS refuses a soft limit above 10,240, whatever the hard limit is.
WANTED = 4096


def raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
