"""The `lab` command."""

from __future__ import annotations

import argparse
import ipaddress
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab import client, programs
from lab.fault_names import MACHINE_FAULTS
from lab.journal import describe_harm
from lab.layout import LabError, Layout
from lab.seam import KUBE_FAULTS


def _count(least: int, most: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return count


def _absolute(text: str) -> str:
    return str(Path(text).resolve())


def _file(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return _absolute(text)


def _version(text: str) -> str:
    if not re.match(r"v?1\.\d+($|\.)", text):
        raise argparse.ArgumentTypeError(f"{text} is not a version of Talos, such as v1.13.9")
    return f"v{text.removeprefix('v')}"


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise argparse.ArgumentTypeError("use letters, digits, dots and dashes")
    return text


def _add_rehearsal_options(rehearse: argparse.ArgumentParser) -> None:
    add = rehearse.add_argument
    add("-i", "--inventory", action="append", default=[], metavar="FILE", help="in DIR; by default COMMAND's own")
    add("--cluster", metavar="NAME", help="the one to simulate, if the inventory has several")
    add("--talos-version", type=_version, metavar="VERSION", help="what the machines boot; by default talos_version")
    add("--blank", type=_count(0, 250), default=0, metavar="N", help="machines that the inventory does not have")
    add("--subnet", type=ipaddress.ip_network, default="192.0.2.0/24", help="where those are (%(default)s)")
    add("--keep", type=_absolute, metavar="FOLDER", help="leave the copy and the lab's logs in this new folder")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="lab", description="A simulated data centre of Talos machines.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, **options: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, **options)
        sub.add_argument("directory", metavar="DIR")
        return sub

    up = command("up", "start a lab in the background, and write its inventory")
    up.add_argument("--controlplanes", type=_count(1, 99), default=3, metavar="N")
    up.add_argument("--workers", type=_count(0, 5000), default=3, metavar="N")
    up.add_argument("--spare", type=_count(0, 5000), default=0, metavar="N", help="machines left out of the inventory")
    up.add_argument("--name", type=_name, default="lab", help="the cluster's name")
    up.add_argument("--talos-version", type=_version, default="v1.12.6", metavar="VERSION")
    up.add_argument("--network", choices=["ipv4", "ipv6", "dual-stack"], default="ipv4", help="the LAN's IP families")
    up.add_argument("--cilium-chart", type=_file, metavar="FILE", help="serve this chart instead of the stand-in")
    up.add_argument(
        "--storage", choices=["longhorn-v1", "rook-ceph"], default="longhorn-v1", help="the workers' preset"
    )
    up.add_argument("--no-storage", dest="storage", action="store_const", const="", help="give the workers none")
    up.add_argument("--git", action="store_true", help="set talos_gitops_repo to the lab's own repository")
    up.add_argument("--private-git", action="store_true", help="as --git, but the repository asks for a password")
    up.add_argument("--gitops", choices=["argocd", "flux"], default="argocd", help="the inventory's controller")
    up.add_argument("--real-gitops", action="store_true", help="run the real one, from LAB_PROGRAMS")
    up.add_argument("--reboot-seconds", type=float, default=1.0, metavar="SECONDS")
    summary = "run a command on a copy of a project, against simulated machines at its inventory's addresses"
    _add_rehearsal_options(command("rehearse", summary, usage="%(prog)s [OPTIONS] DIR -- COMMAND..."))
    commands.add_parser("setup", help="install etcd, Kubernetes, talosctl and helm beside the lab, from conda-forge")
    command("down", "stop all that the lab started")
    command("commit", "commit clusters/*/gitops to the lab's repository, and tell the controller")
    command("calls", "print every Talos call so far, one JSON object a line")
    command("writes", "print the number of writes so far, to Talos and to Kubernetes")
    command("audit", "list harm, and exit 1 if there is any").add_argument("--json", action="store_true")
    command("expect", "declare an outage, so that it is no harm").add_argument("kind", metavar="KIND", nargs="+")

    command("show", "print what a machine does not tell: its slots, and settings in force").add_argument(
        "host", metavar="HOST"
    )

    volume = command("volume", "make an attached Longhorn volume with one replica on each host")
    volume.add_argument("name", metavar="NAME")
    volume.add_argument("hosts", metavar="HOST", nargs="+")

    faults = "\n".join(f"  {name:26}{effect}" for name, effect in {**MACHINE_FAULTS, **KUBE_FAULTS}.items())
    formatter = argparse.RawDescriptionHelpFormatter
    fault = command("fault", "make something go wrong", epilog=f"faults:\n{faults}", formatter_class=formatter)
    fault.add_argument("name", metavar="NAME")
    fault.add_argument("host", metavar="HOST")
    fault.add_argument("value", metavar="VALUE", nargs="?", default="")

    kube = command("kube", "give a command to the simulated parts of Kubernetes")
    kube.add_argument("name", metavar="NAME")
    kube.add_argument("arguments", metavar="ARGS", nargs=argparse.REMAINDER)

    kill = command("kill-after", "kill a process and all its descendants right after the Nth write from now")
    kill.add_argument("writes", metavar="N", type=int)
    kill.add_argument("pidfile", metavar="PIDFILE", type=_absolute)
    return top


def _audit(layout: Layout, as_json: bool) -> int:
    harms = client.read(layout, layout.harms)
    for line in harms:
        print(line if as_json else describe_harm(line))
    return 1 if harms else 0


def _run(options: dict[str, Any]) -> int:
    layout = Layout(options["directory"])
    match options["command"]:
        case "up":
            client.up(layout, options)
            print(f"The lab is up; its inventory is {layout.inventory}")
            if not programs.own_talosctl(minor := int(options["talos_version"].split(".")[1])):
                lack = f"{programs.folder()} (LAB_PROGRAMS) has no talosctl-1.{minor}"
                print(f"lab: {lack}, so these machines validate and upgrade as older ones do", file=sys.stderr)
        case "down":
            client.down(layout)
        case "calls":
            sys.stdout.writelines(f"{line}\n" for line in client.read(layout, layout.calls))
        case "audit":
            return _audit(layout, options["json"])
        case _:
            if output := client.ask(layout, options):
                print(output.rstrip("\n"))
    return 0


def _rehearse(arguments: list[str]) -> int:
    # The other commands start faster without it.
    from lab.rehearsal.run import Request, rehearse

    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, unknown = parser().parse_known_args(arguments[:end])
    if unknown and unknown[0].startswith("-"):
        raise LabError(f"rehearse has no option {unknown[0]}")
    if unknown or not arguments[end + 1 :]:
        raise LabError("name the command after --, as in: lab rehearse . -- ansible-playbook site.yml")
    request = Request(
        project=Path(options.directory).resolve(),
        command=arguments[end + 1 :],
        inventories=options.inventory,
        cluster=options.cluster,
        talos_version=options.talos_version,
        blank=options.blank,
        subnet=options.subnet,
        keep=Path(options.keep) if options.keep else None,
    )
    return rehearse(request)


def main() -> int:
    try:
        if sys.argv[1:2] == ["rehearse"]:
            return _rehearse(sys.argv[1:])
        options = vars(parser().parse_args())
        if options["command"] == "setup":
            # Only this command needs rattler.
            from lab.install import install_and_exit

            install_and_exit()
        return _run(options)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 0
    except (LabError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
