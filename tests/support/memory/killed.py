class Killed(BaseException):
    """Stands for SIGKILL in memory. It is no Exception, so neither the collection nor Ansible handles it."""
