"""One call to the server: sending it, repeating it while that may help, and naming what went wrong."""

import json
import os
import random
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import certifi
import ormsgpack
import urllib3

from threadfold import errors
from threadfold.values import unpack

MEDIA_TYPE = "application/msgpack"
ROUTES = "/api/v1/saver/"
_WORTH_REPEATING = (408, 429, 502, 503, 504)
_CONNECTIONS_KEPT = 32
_LONGEST_WAIT = 120  # seconds, whatever `Retry-After` asks for
_LONGEST_BACKOFF = 5


class _Retry(urllib3.Retry):
    """Older releases of urllib3 have no options for these limits or for jitter."""

    def get_backoff_time(self) -> float:
        return min(super().get_backoff_time(), _LONGEST_BACKOFF) + random.uniform(0, 0.2)

    def get_retry_after(self, response: "urllib3.BaseHTTPResponse") -> float | None:
        with suppress(urllib3.exceptions.InvalidHeader):
            return max(self.get_backoff_time(), min(super().get_retry_after(response) or 0, _LONGEST_WAIT))
        return None


class Connection:
    def __init__(self, url: str, token: str, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise errors.Invalid(f"The server's address must begin with http:// or https://, not {url!r}.")
        token = (token or "").strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise errors.BadToken(
                "The token is empty or is not one. `threadfold token USER` prints a new token."
            )
        self._url = url.rstrip("/").removesuffix("/api/v1")
        self._http = _pool(
            self._url,
            headers={"Authorization": f"Bearer {token}", "Content-Type": MEDIA_TYPE},
            timeout=urllib3.Timeout(connect=min(timeout, 5), read=timeout),
            maxsize=_CONNECTIONS_KEPT,
            retries=_Retry(
                retries,
                allowed_methods=["POST"],  # every call is safe to repeat
                status_forcelist=_WORTH_REPEATING,
                backoff_factor=0.2,
                raise_on_status=False,
            ),
        )

    def close(self) -> None:
        self._http.clear()

    def call(self, operation: str, /, **arguments: Any) -> Any:
        return self.post(operation, to_wire(arguments))

    def post(self, operation: str, body: bytes) -> Any:
        try:
            response = self._http.urlopen(
                "POST", f"{self._url}{ROUTES}{operation}/", body=body, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            cause = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) else error
            raise errors.Unavailable(f"Cannot reach Threadfold at {self._url}: {cause!r}") from error
        if response.status == 200 and response.headers.get("Content-Type") == MEDIA_TYPE:
            return unpack(response.data)
        raise self._refusal(response, len(body))

    def _refusal(self, response: "urllib3.BaseHTTPResponse", bytes_sent: int) -> errors.ThreadfoldError:
        status, own = response.status, _own_refusal(response)
        if status == 401:
            return errors.BadToken(
                f"Threadfold at {self._url} did not accept the token: it is wrong, expired or revoked. "
                "`threadfold token USER` prints a new one."
            )
        if status in _WORTH_REPEATING:
            return errors.Unavailable(
                str(own or f"Threadfold at {self._url} is unavailable (HTTP {status}).")
            )
        if own:
            return own
        if status == 413:
            return errors.TooLarge(
                f"A proxy at {self._url} refused a request of {bytes_sent:,} bytes (HTTP 413). "
                "Raise its limit on a request's body."
            )
        if location := response.get_redirect_location():
            target = urljoin(self._url, location).partition(ROUTES)[0]
            return errors.ThreadfoldError(
                f"{self._url} redirects to {target}. If that is the server, give RemoteSaver that address."
            )
        return errors.ThreadfoldError(
            f"{self._url} answered HTTP {status}. Is that the address of a Threadfold server?"
        )


def _pool(url: str, **options: Any) -> urllib3.PoolManager:
    """urllib3 takes less time for a call than httpx, but must be told of the environment's proxy and CAs."""
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        options["ca_certs"] = certifi.where()
    server, proxies = urllib3.util.parse_url(url), getproxies()
    proxy = proxies.get(str(server.scheme)) or proxies.get("all")
    if not proxy or proxy_bypass(str(server.netloc)) or _in_ranges(str(server.host), proxies.get("no", "")):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    scheme, login, *_ = urllib3.util.parse_url(proxy)
    if scheme not in ("http", "https"):
        raise errors.Invalid(
            f"The environment names a {scheme} proxy, but RemoteSaver can use only an HTTP or HTTPS proxy. "
            f"Set {str(server.scheme).upper()}_PROXY to one, or add {server.host} to NO_PROXY."
        )
    proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=proxy_headers, **options)


def _in_ranges(host: str, no_proxy: str) -> bool:
    """`proxy_bypass` matches names and single addresses, but not a range such as 10.0.0.0/8."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host.strip("[]")) in ip_network(entry.strip(), strict=False):
                return True
    return False


def to_wire(data: Any) -> bytes:
    try:
        return ormsgpack.packb(data, default=list, option=ormsgpack.OPT_NON_STR_KEYS)  # named tuples as lists
    except ormsgpack.MsgpackEncodeError as error:
        raise errors.Invalid(f"An id or a name is not valid text: {error}") from None


def _own_refusal(response: "urllib3.BaseHTTPResponse") -> errors.ThreadfoldError | None:
    """The error that Threadfold itself answered with, if it did."""
    try:
        body = json.loads(response.data)
        return errors.from_answer(body["code"], body["detail"], response.status)
    except (ValueError, LookupError, TypeError):
        return None
