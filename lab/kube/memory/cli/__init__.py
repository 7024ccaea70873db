"""The command lines of kubectl and helm that act on a cluster."""
