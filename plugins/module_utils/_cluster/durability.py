"""Under AWX a job's files vanish with it, so what cannot be made again must not be written there."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from .._base.controller import Controller
from .._base.errors import Problem, Refusal

CONTAINER_FILES = (Path("/run/.containerenv"), Path("/var/run/secrets/kubernetes.io"))


class Run(Protocol):
    """A session, or the context of a task that may have none."""

    controller: Controller


def require_durable(run: Run, path: Path, what: str, remedy: str) -> None:
    if run.controller.under_awx and _vanishes(run.controller.environment, path.resolve()):
        raise Refusal(Problem(str(path), f"{what} would vanish with this job", remedy))


def _vanishes(environment: Mapping[str, str], path: Path) -> bool:
    job_folders = [
        Path.cwd(),
        *(Path(environment[name]) for name in ("AWX_PRIVATE_DATA_DIR", "HOME") if name in environment),
    ]
    mount = next(folder for folder in (path, *path.parents) if folder.is_mount())
    for folder in (folder.resolve() for folder in job_folders):
        # A volume that is mounted inside a job's folder outlives it.
        if path.is_relative_to(folder) and (mount == folder or not mount.is_relative_to(folder)):
            return True
    in_container = "KUBERNETES_SERVICE_HOST" in environment or any(file.exists() for file in CONTAINER_FILES)
    return in_container and mount == Path("/")
