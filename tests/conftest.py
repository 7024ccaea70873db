import gc
import os

import pytest

from lab.memory import memo

# The labs in memory make many short-lived objects, and the default of 700 makes the collector run all the time.
gc.set_threshold(100_000, 20, 100)


@pytest.fixture(scope="session", autouse=True)
def _memo(tmp_path_factory, worker_id):
    """One memo of offline calls for the whole session, unless LAB_MEMO names one that outlasts it."""
    own = tmp_path_factory.getbasetemp()
    session = own if worker_id == "master" else own.parent
    os.environ.setdefault(memo.VARIABLE, str(session / "memo"))
