"""How a run that was killed ends, in a process that must live on."""


class Killed(BaseException):
    """Stands for SIGKILL. Each later call or wait of the same process raises it again, so no cleanup gets out."""
