"""Under AWX a job's files vanish with it, so what cannot be made again must not be written there."""

from pathlib import Path

from .._base.errors import Problem, Refusal
from .session import Session

CONTAINER_FILES = (Path("/run/.containerenv"), Path("/var/run/secrets/kubernetes.io"))


def require_durable(session: Session, path: Path, what: str, remedy: str) -> None:
    if session.controller.under_awx and _vanishes(session, path.resolve()):
        raise Refusal(Problem(str(path), f"{what} would vanish with this job", remedy))


def _vanishes(session: Session, path: Path) -> bool:
    environment = session.controller.environment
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
