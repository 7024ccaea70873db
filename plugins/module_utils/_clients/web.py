"""Plain HTTP, through the proxy that the task's environment names."""

from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener, proxy_bypass_environment  # type: ignore[attr-defined]

from .._base.errors import TalosError, Unreachable

TIMEOUT = 60


class HttpError(TalosError):
    def __init__(self, url: str, error: HTTPError) -> None:
        super().__init__(f"{url} answered {error.code} {error.reason}")
        self.status = error.code
        self.headers = error.headers


class Web:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._proxies = {
            name.lower().removesuffix("_proxy"): value
            for name, value in environment.items()
            if name.lower().endswith("_proxy") and value
        }

    def fetch(
        self, url: str, *, method: str = "GET", body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise TalosError(f"{url} is not an HTTP address")
        opener = build_opener(
            ProxyHandler({} if proxy_bypass_environment(parts.netloc, self._proxies) else self._proxies)
        )
        request = Request(url, body, {"User-Agent": "bronze-talos", **(headers or {})}, method=method)
        try:
            with opener.open(request, timeout=TIMEOUT) as response:
                return bytes(response.read())
        except HTTPError as error:
            raise HttpError(url, error) from None
        except (OSError, HTTPException) as error:
            raise Unreachable(f"{url} cannot be reached: {getattr(error, 'reason', error)}") from None
