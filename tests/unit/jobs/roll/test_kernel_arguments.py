"""Talos 1.13 and later no longer hand machine.install.extraKernelArgs to the installer of an upgrade."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.installer_config import (
    installer_config_problems,
)
from support.offline import PaperCluster


@pytest.mark.parametrize(
    ("minor", "arguments", "allow", "is_refused"),
    [
        (13, ["net.ifnames=0"], [], True),
        (14, ["net.ifnames=0"], ["downtime"], True),
        (13, ["net.ifnames=0"], ["replace_image"], False),
        (13, [], [], False),
        (12, ["net.ifnames=0"], [], False),
    ],
)
def test_an_upgrade_that_would_drop_kernel_arguments_needs_consent(tmp_path, minor, arguments, allow, is_refused):
    context = PaperCluster(tmp_path).context(talos_allow=allow)
    config = SimpleNamespace(main={"machine": {"install": {"extraKernelArgs": arguments}}})
    plan = SimpleNamespace(
        node=context.node,
        machine=SimpleNamespace(version=Version(1, minor, 0)),
        rendered=SimpleNamespace(config=config),
    )
    subjects = [problem.subject for problem in installer_config_problems(context.session, plan)]
    assert subjects == (["machine.install.extraKernelArgs"] if is_refused else [])
