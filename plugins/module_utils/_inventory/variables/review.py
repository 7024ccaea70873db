from .fields import FilePath, Variables


class ReviewVariables(Variables):
    """Reviews and checks"""

    compare: FilePath | None = None
    """For the validate playbook: another checkout, such as a pull request's base, whose configs to compare with."""
    fail_on_unhealthy: bool = False
    """Make the status playbook fail when a node, etcd, a volume, Ceph or a database is not well."""
