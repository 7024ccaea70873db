---
breaking_changes:
  - An upgrade of a node that runs Talos 1.13 or later is refused while its config has ``machine.install.extraKernelArgs``,
    because Talos would boot the new image without them. Move them to ``customization.extraKernelArgs`` of
    ``talos_schematic`` and set ``machine.install.grubUseUKICmdline`` to true, or add ``replace_image`` to ``talos_allow``.
