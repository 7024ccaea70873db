"""Plain HTTP, through the proxy that the task's environment names."""

from collections.abc import Mapping
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import urllib3

from .._base.errors import TalosError, Unreachable
from .transport import Transport

TIMEOUT = 60
MOST_REDIRECTS = 10


class HttpError(TalosError):
    def __init__(self, url: str, response: urllib3.BaseHTTPResponse) -> None:
        super().__init__(f"{url} answered {response.status} {response.reason}")
        self.status = response.status


class Web:
    def __init__(self, transport: Transport, environment: Mapping[str, str]) -> None:
        self._transport = transport
        self._proxies = {
            name.lower().removesuffix("_proxy"): value
            for name, value in environment.items()
            if name.lower().endswith("_proxy") and value
        }

    def fetch(
        self,
        url: str,
        *,
        method: str = "GET",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        stay_on_https: bool = False,
        timeout: float = TIMEOUT,
    ) -> bytes:
        # Redirects are followed here, because the next server may need another proxy, or none.
        location, headers = url, {"User-Agent": "bronze-talos", **(headers or {})}
        for _ in range(MOST_REDIRECTS):
            response = self._request(method, location, body, headers, timeout)
            if not (redirect := response.get_redirect_location()):
                break
            location = urljoin(location, redirect)
            if stay_on_https and urlsplit(url).scheme == "https" and urlsplit(location).scheme != "https":
                raise TalosError(f"{url} redirects to an address without HTTPS, where anyone could change the file")
        if response.status >= 300:
            raise HttpError(url, response)
        return response.data

    def _request(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> urllib3.BaseHTTPResponse:
        if urlsplit(url).scheme not in ("http", "https"):
            raise TalosError(f"{url} is not an HTTP address")
        try:
            with self._connections(url) as pool:
                return pool.request(
                    method, url, body=body, headers=headers, timeout=timeout, retries=False, redirect=False
                )
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(f"{url} cannot be reached: {error.__cause__ or error}") from None

    def _connections(self, url: str) -> urllib3.PoolManager:
        parts = urlsplit(url)
        proxy = self._proxies.get(parts.scheme)
        if not proxy or proxy_bypass_environment(parts.netloc, self._proxies):
            return self._transport.web(None, {})
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=unquote(address.auth) if address.auth else None)
        return self._transport.web(address._replace(auth=None).url, login)
