"""When the kubelets' certificates expire.

The files hold private keys, and only os:admin may read them. So the dates come from when each file was written,
which any role may list, for all nodes in one call.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from ..._base.yaml_text import Document, dig
from .approval import SERVING_CERTIFICATE

CLIENT_CERTIFICATE, SELF_SIGNED = "kubelet-client-current.pem", "kubelet.crt"
# The controller manager's default, and what a kubelet gives the certificate that it signs itself.
YEAR = timedelta(days=365)
SIGNING_DURATION = re.compile(r"--cluster-signing-duration=(\S+)")
SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
# talosctl prints these in every locale. strptime would expect those of the user's, which Ansible selects.
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


@dataclass(frozen=True)
class KubeletCertificate:
    host: str
    use: Literal["client", "serving"]
    written: datetime
    lifetime: timedelta
    is_self_signed: bool = False

    @property
    def expires(self) -> datetime:
        return self.written + self.lifetime


def kubelet_certificates(
    rows: Iterable[Mapping[str, str]], hosts: Mapping[str, str], signed_for: timedelta | None, now: datetime
) -> Iterator[KubeletCertificate]:
    """`rows` are those of `talosctl list --long` for the kubelets' PKI folder, and `hosts` has each address's host.

    Without `signed_for`, only the certificates that the kubelets have signed themselves have a date.
    """
    files: dict[str, dict[str, str]] = {host: {} for host in hosts.values()}
    for row in rows:
        if row.get("NODE") in hosts:
            # A kubelet makes the link to its current certificate anew with each renewal.
            files[hosts[row["NODE"]]][row["NAME"].partition(" -> ")[0]] = row["LASTMOD"]
    for host, written in files.items():
        if signed_for and CLIENT_CERTIFICATE in written:
            yield KubeletCertificate(host, "client", _time_of(written[CLIENT_CERTIFICATE], now), signed_for)
        # Talos deletes this file before it starts a kubelet, so it is no leftover. A signed one may be.
        if SELF_SIGNED in written:
            yield KubeletCertificate(host, "serving", _time_of(written[SELF_SIGNED], now), YEAR, is_self_signed=True)
        elif signed_for and SERVING_CERTIFICATE in written:
            yield KubeletCertificate(host, "serving", _time_of(written[SERVING_CERTIFICATE], now), signed_for)


def signing_duration(controller_managers: Sequence[Document]) -> timedelta | None:
    """Return for how long these pods sign the kubelets' certificates, or None if there is no pod to tell."""
    if not controller_managers:
        return None
    containers = (each for pod in controller_managers for each in dig(pod, "spec", "containers", default=[]))
    flags = " ".join(word for each in containers for word in (*each.get("command", ()), *each.get("args", ())))
    stated = SIGNING_DURATION.search(flags)
    parts = re.findall(r"([\d.]+)([hms])(?!s)", stated[1]) if stated else []
    return timedelta(seconds=sum(float(number) * SECONDS_PER_UNIT[unit] for number, unit in parts)) or YEAR


def _time_of(text: str, now: datetime) -> datetime:
    """talosctl prints this machine's local time, and leaves the year out for the last six months."""
    month, _, rest = text.partition(" ")
    text = f"{MONTHS.index(month) + 1} {rest}"
    if text.count(":") == 1:
        return datetime.strptime(text, "%m %d %Y %H:%M").astimezone(UTC)
    candidates = []
    for year in (now.year - 1, now.year, now.year + 1):
        try:
            candidates.append(datetime.strptime(f"{year} {text}", "%Y %m %d %H:%M:%S").astimezone(UTC))
        except ValueError:
            continue  # February 29
    return min(candidates, key=lambda time: abs(time - now))
