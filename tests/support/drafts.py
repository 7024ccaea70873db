"""A new project, and its draft, which tests edit as a user does."""

from support.project import Project


def with_roles(draft, controlplanes, workers=()):
    """Uncomment each of these hosts under its group."""
    parts = draft.split("    talos_worker:\n")
    for index, names in enumerate([controlplanes, workers]):
        for name in names:
            assert f"# {name}:" in parts[index]
            parts[index] = parts[index].replace(f"# {name}:", f"{name}:")
    return "    talos_worker:\n".join(parts)


class NewProject(Project):
    """A folder that was empty. No command gets `--inventory`, so each depends on the project's ansible.cfg."""

    def __init__(self, directory, cluster="prod"):
        super().__init__(directory, cluster, in_process=True)

    def command(self, playbook, *options, **variables):
        program, _, _, *rest = super().command(playbook, *options, **variables)
        return [program, *rest]

    def edit(self, old, new):
        text = self.inventory.read_text()
        assert old in text
        self.inventory.write_text(text.replace(old, new))
