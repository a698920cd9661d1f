"""One call to the server: sending it, repeating it while that may help, and naming what went wrong."""

import json
import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import certifi
import ormsgpack
import tenacity
import urllib3

from threadfold import errors
from threadfold.values import unpack

MEDIA_TYPE = "application/msgpack"
ROUTES = "/api/v1/saver/"
_WORTH_REPEATING = (408, 429, 502, 503, 504)
_CONNECTIONS_KEPT = 32
_LONGEST_WAIT = 120  # seconds, whatever `Retry-After` asks for
_BACK_OFF = tenacity.wait_exponential_jitter(initial=0.2, max=5, jitter=0.2)


class _Later(errors.Unavailable):
    """The server, or a proxy in front of it, asks for the call again in so many `seconds`."""

    seconds = 0.0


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
            retries=False,
        )
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(errors.Unavailable),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=_pause,
            reraise=True,
        )

    def close(self) -> None:
        self._http.clear()

    def call(self, operation: str, /, **arguments: Any) -> Any:
        return self.post(operation, to_wire(arguments))

    def post(self, operation: str, body: bytes) -> Any:
        return self._retrying.copy()(self._post_once, operation, body)

    def _post_once(self, operation: str, body: bytes) -> Any:
        try:
            response = self._http.urlopen(
                "POST", f"{self._url}{ROUTES}{operation}/", body=body, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            raise errors.Unavailable(f"Cannot reach Threadfold at {self._url}: {error!r}") from error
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
            later = _Later(str(own or f"Threadfold at {self._url} is unavailable (HTTP {status})."))
            later.seconds = _retry_after(response)
            return later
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
    if not proxy or proxy_bypass(str(server.netloc)):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = urllib3.util.parse_url(proxy).auth
    proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=proxy_headers, **options)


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


def _retry_after(response: "urllib3.BaseHTTPResponse") -> float:
    """The header holds seconds, or a date."""
    given = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return int(given) if given.isdigit() else parsedate_to_datetime(given).timestamp() - time.time()
    return 0


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.seconds if isinstance(error, _Later) else 0
    return max(_BACK_OFF(state), min(asked, _LONGEST_WAIT))
