"""The proxy in `talos_proxy`: its address, and its failure."""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from .errors import TalosError

# The proxy resolves names with either spelling of SOCKS, and Go's programs know only the first.
SCHEMES = {"http": "http", "socks5": "socks5", "socks5h": "socks5"}
DEFAULT_PORTS = {"http": 80, "socks5": 1080}
# RFC 1929 has one byte for each length.
LONGEST_SOCKS_CREDENTIAL = 255


@dataclass(frozen=True)
class ProxyAddress:
    scheme: str
    host: str
    port: int
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str) -> "ProxyAddress":
        """Raise ValueError with a reason that quotes nothing, since any part of a malformed URL may be the password."""
        written_scheme, _, rest = url.strip().partition("://")
        if not rest or not (scheme := SCHEMES.get(written_scheme.lower())):
            raise ValueError("it must start with http:// or socks5://, as in socks5://127.0.0.1:1080")
        # By hand, because a password may hold characters that would end a URL's authority, such as / and #.
        credentials, _, authority = rest.rpartition("@")
        user, _, password = map(unquote, credentials.partition(":"))
        host, port = _host_and_port(authority.removesuffix("/"))
        if credentials and not (user and password):
            raise ValueError("its credentials must be a user and a password, as in http://user:password@host:3128")
        if not (user + password).isascii():
            raise ValueError("its user and password may hold only ASCII characters")
        if scheme == "http" and ":" in user:
            raise ValueError("the user of an HTTP proxy cannot hold a colon")
        if scheme == "socks5" and max(len(user), len(password)) > LONGEST_SOCKS_CREDENTIAL:
            raise ValueError(f"SOCKS allows {LONGEST_SOCKS_CREDENTIAL} characters for the user and for the password")
        return cls(scheme, host, port or DEFAULT_PORTS[scheme], user, password)

    @property
    def has_credentials(self) -> bool:
        return bool(self.user)

    @property
    def secret_url(self) -> str:
        """Return the URL with the credentials."""
        if not self.has_credentials:
            return str(self)
        return f"{self.scheme}://{quote(self.user, safe='')}:{quote(self.password, safe='')}@{self._authority}"

    @property
    def _authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self._authority}"


def _host_and_port(authority: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{authority}")
        is_alone = parts.netloc == authority and " " not in authority
        if is_alone and parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError("it needs a host and a port alone, as in socks5://127.0.0.1:1080 or http://[2001:db8::1]:3128")


class ProxyFailure(TalosError):
    """The proxy is down or refuses, so nothing is known of what lies behind it.

    This is not an `Unreachable`, from which callers conclude that a machine is off or a port is closed.
    """

    def __init__(self, proxy: ProxyAddress, cause: str, remedy: str) -> None:
        super().__init__(f"talos_proxy: {proxy} {cause}. {remedy}")
