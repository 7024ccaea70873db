"""The collection's offline calls of talosctl and helm, answered from the memo after the real program has run once."""

from itertools import count

from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Piped, Program
from lab.memory import memo
from support.memory.transport import output_of

REAL_RUN = Program.run
# The commands whose output depends on nothing but their arguments.
REPEATABLE = {"talosctl": ("version", "validate", "machineconfig", "gen"), "helm": ("version", "template")}


def remembering_run():
    """Return a stand-in for `Program.run`.

    The nth secrets bundle that one lab asks for is the same as the nth of any other, so their configs are the same too.
    """
    bundles = count()

    def run(program, arguments, timeout=60, folder=None):
        if folder or not arguments or arguments[0] not in REPEATABLE.get(program.name, ()):
            return REAL_RUN(program, arguments, timeout, folder)

        def outcome():
            output = REAL_RUN(program, arguments, timeout)
            return output.code, output.raw, output.stderr.encode()

        key = [memo.program_key(program.path), *map(_key_of, arguments)]
        if list(arguments[:2]) == ["gen", "secrets"]:
            key.append(str(next(bundles)))
        return output_of(memo.remembered(key, outcome, may_vary=program.name == "helm"))

    return run


def _key_of(argument):
    return (argument.prefix, argument.content) if isinstance(argument, Piped) else memo.argument_key(argument)
