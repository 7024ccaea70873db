"""A second cluster beside a lab's own. Its machines are off: they are in the lab's block, where nothing listens."""

import yaml

from support.offline import bundle_text


def add_second_cluster(project, lab, name="edge", **variables):
    """It comes first in the inventory, so that its failure precedes the lab's work."""
    block = lab.address("cp1").rpartition(".")[0]
    own = {"talos_cluster_name": name, "talos_endpoint": f"https://{block}.240:6443", **variables}
    inventory = yaml.safe_load(project.inventory.read_text())
    for group, host, number in (("talos_controlplane", f"{name}-cp", 241), ("talos_worker", f"{name}-w", 242)):
        members = inventory["all"]["children"][group]
        members["hosts"] = {host: {"ansible_host": f"{block}.{number}", **own}, **members["hosts"]}
    project.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))
    folder = project.directory / "clusters" / name
    folder.mkdir()
    (folder / "secrets.yaml").write_text(bundle_text())
    return folder
