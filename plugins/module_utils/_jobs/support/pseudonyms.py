"""Replacing what identifies a site, a machine or a person. One value gets one pseudonym in the whole archive."""

import re
from collections import defaultdict
from collections.abc import Collection
from ipaddress import IPv6Address

from ..._inventory.cluster import parse_ip
from .patterns import BASE64, PART, is_random_base64, looks_random

UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
MAC = re.compile(r"(?i)(?<![\da-f])(?<![\da-f]{2}:)[\da-f]{2}([:-])[\da-f]{2}(?:\1[\da-f]{2}){4}(?!\1?[\da-f])")
IPV4 = re.compile(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
IPV6 = re.compile(r"(?i)(?<![\da-z])(?:[\da-f]{0,4}:){2,7}[\da-f]{0,4}(?![\da-z])")
ACCOUNT = re.compile(r"\b\w[\w.+-]*@(?!sha\d+:|v\d+\.)[A-Za-z][\w.-]*\w")
# Any two letters are a country's, apart from the endings of source files and libraries.
ENDINGS = (
    r"com|net|org|edu|gov|info|biz|dev|app|xyz|cloud|tech|site|online|local|lan|home|internal|corp|arpa|example|test"
)
DOMAIN = re.compile(
    rf"(?<![\w-])(?:[A-Za-z\d][A-Za-z\d-]*\.)+(?:{ENDINGS}|(?!go|sh|so|ko|db|gz|md)[a-z]{{2}})(?![\w-]|\.\w)"
)
# Those of the projects that a cluster is made of, of public registries, and of Kubernetes's own DNS.
# The playbook `site` only looks like a domain.
PUBLIC_DOMAINS = re.compile(
    r"""(?x) (?:.+\.)? (?:(?:x-)?k8s|kubernetes|cilium|argoproj|fluxcd|longhorn|rook|ceph|cnpg|kubevirt|linkerd
    | containerd|etcd|ghcr|gcr|quay|docker)\.io | (?:.+\.)?(?:talos\.dev|cluster\.local|ntp\.org|golang\.org)
    | github\.com | time\.cloudflare\.com | bronze\.talos\.site"""
)


class Pseudonyms:
    def __init__(self, hosts: Collection[str], domains: Collection[str]) -> None:
        """`hosts` stay in front of their domains. `domains` are the site's own, whatever they end in."""
        self._hosts = hosts
        own = "|".join(map(re.escape, sorted(domains, key=len, reverse=True)))
        self._own_domains = re.compile(rf"(?i)(?<![\w-])(?:[\w-]+\.)*(?:{own})(?![\w-])") if own else None
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def replace(self, text: str) -> str:
        text = UUID.sub(lambda found: self._name("uuid", found[0].lower()), text)
        text = MAC.sub(lambda found: self._name("mac", found[0].lower()), text)
        text = IPV6.sub(self._address, IPV4.sub(self._address, text))
        text = ACCOUNT.sub(lambda found: self._name("account", found[0]), text)
        text = DOMAIN.sub(self._domain, text)
        if self._own_domains:
            text = self._own_domains.sub(self._domain, text)
        text = BASE64.sub(lambda found: self._name("id", found[0]) if is_random_base64(found[0]) else found[0], text)
        return PART.sub(self._part, text)

    def _part(self, found: re.Match[str]) -> str:
        is_random = looks_random(found[0]) and not any(found[0] in host for host in self._hosts)
        return self._name("id", found[0]) if is_random else found[0]

    def _address(self, found: re.Match[str]) -> str:
        """A private address says nothing of where a site is, unless it is made from a MAC address."""
        if (address := parse_ip(found[0].rstrip(":")) or parse_ip(found[0])) is None:
            return found[0]
        has_mac = isinstance(address, IPv6Address) and address.packed[11:13] == b"\xff\xfe"
        if (not address.is_global or address.is_multicast) and not has_mac:
            return found[0]
        return self._name(f"ipv{address.version}", str(address)) + found[0][len(found[0].rstrip(":")) :]

    def _domain(self, found: re.Match[str]) -> str:
        name = found[0].lower()
        if PUBLIC_DOMAINS.fullmatch(name):
            return found[0]
        host, _, rest = name.partition(".")
        return f"{host}.{self._name('domain', rest)}" if host in self._hosts and rest else self._name("domain", name)

    def _name(self, kind: str, value: str) -> str:
        numbers = self._numbers[kind]
        return f"<{kind}-{numbers.setdefault(value, len(numbers) + 1)}>"
