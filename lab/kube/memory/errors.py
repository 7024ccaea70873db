"""How a request to the in-memory API server fails."""

from lab.kube.api import ApiError
from lab.kube.objects import Object


class Unsupported(NotImplementedError):
    """The real Kubernetes may do this, but its stand-in does not. It is never turned into an HTTP status."""


class StatusError(ApiError):
    """A refusal that the real API server would also give."""

    def __init__(self, status: int, reason: str, message: str, details: Object | None = None) -> None:
        super().__init__(status, message)
        self.reason = reason
        self.details = details

    def document(self) -> Object:
        document = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": str(self)}
        return document | {"reason": self.reason, "details": self.details or {}, "code": self.status}


def bad_request(message: str) -> StatusError:
    return StatusError(400, "BadRequest", message)


def forbidden(resource: str, name: str, cause: str) -> StatusError:
    subject = f'{resource} "{name}"' if name else resource
    return StatusError(403, "Forbidden", f"{subject} is forbidden: {cause}")


def not_found(resource: str, name: str) -> StatusError:
    return StatusError(404, "NotFound", f'{resource} "{name}" not found', {"name": name, "kind": resource})


def no_such_path() -> StatusError:
    return StatusError(404, "NotFound", "the server could not find the requested resource")


def conflict(resource: str, name: str, cause: str) -> StatusError:
    return StatusError(409, "Conflict", f'Operation cannot be fulfilled on {resource} "{name}": {cause}')


def invalid(kind: str, name: str, problems: list[str]) -> StatusError:
    listed = problems[0] if len(problems) == 1 else f"[{', '.join(problems)}]"
    causes = [{"field": each.partition(": ")[0], "message": each.partition(": ")[2]} for each in problems]
    return StatusError(422, "Invalid", f'{kind} "{name}" is invalid: {listed}', {"name": name, "causes": causes})


def internal(cause: str) -> StatusError:
    return StatusError(500, "InternalError", f"Internal error occurred: {cause}")
