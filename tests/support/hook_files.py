"""A user's files of tasks."""

import yaml


def write_tasks(project, name, *tasks):
    """Return the file's path, as the value for a hook's variable."""
    path = project.home / f"{name}.yml"
    path.write_text(yaml.safe_dump(list(tasks), sort_keys=False))
    return str(path)
