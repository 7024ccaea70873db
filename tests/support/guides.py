"""Following a guide of the manual on a lab, with the YAML that its page shows."""

import re
from contextlib import contextmanager

import yaml

from support.lab import Lab
from support.manual import File, steps_of
from support.paths import ROOT
from support.rolling import BARE, Rolling

EXAMPLE_ADDRESS = re.compile(r"192\.0\.2\.\d+")


class Reader(Rolling):
    """`addresses` has the lab's address for each example address. A block with any other is an error."""

    def __init__(self, lab):
        super().__init__(lab)
        self.project.cluster_dir = lab.cluster_dir
        self.vip = re.findall(r"//(.*):", yaml.safe_load(lab.inventory.read_text())["all"]["vars"]["talos_endpoint"])[0]
        self.addresses = {"192.0.2.10": self.vip, "192.0.2.11": lab.address("cp1")}

    def block(self, page, caption):
        """Return the page's one YAML block whose first line, a comment, has this text."""
        steps = steps_of(ROOT / "docs" / "guides" / f"{page}.md")
        (text,) = (each.content for each in steps if isinstance(each, File) and caption in each.path)
        return EXAMPLE_ADDRESS.sub(lambda found: self.addresses[found[0]], text)

    def write_patch(self, page, caption):
        """Save the block where its first line says."""
        text = self.block(page, caption)
        return self.project.write(re.findall(r"# clusters/prod/([^\s,]+)", text)[0], text)

    def use_static_addresses(self):
        template = ROOT / "skeleton" / "static-address.yaml.j2"
        self.project.write(f"group_patches/all/{template.name}", template.read_text())
        self.project.set(static_addresses=True, prefix_length=16)
        for host, machine in self.lab.machines().items():
            if not host.startswith("spare"):
                self.project.set(host, talos_machine_mac=machine["mac"])

    def keep_token_issuer(self):
        contract = yaml.safe_load(self.project.inventory.read_text())["all"]["vars"]["talos_config_contract"]
        self.write_patch("grow-control-plane", "v1.14 or later" if contract == "v1.14" else "up to v1.13")


@contextmanager
def blank_machines(directory, **lab_options):
    with Lab(directory, name="prod", **lab_options) as lab:
        reader = Reader(lab)
        reader.project.set(**BARE)
        yield reader
