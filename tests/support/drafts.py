"""Editing a draft of discover as a user does."""


def with_roles(draft, controlplanes, workers=()):
    """Uncomment each of these hosts under its group."""
    parts = draft.split("    talos_worker:\n")
    for index, names in enumerate([controlplanes, workers]):
        for name in names:
            assert f"# {name}:" in parts[index]
            parts[index] = parts[index].replace(f"# {name}:", f"{name}:")
    return "    talos_worker:\n".join(parts)
