"""One call to the server: sending it, repeating it while that may help, and naming what went wrong."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import ormsgpack
import tenacity

from threadfold import errors
from threadfold.values import unpack

MEDIA_TYPE = "application/msgpack"
ROUTES = "/api/v1/saver/"
_WORTH_REPEATING = (408, 429, 502, 503, 504)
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
        self._http = httpx.Client(
            base_url=self._url + ROUTES,
            headers={"Authorization": f"Bearer {token}", "Content-Type": MEDIA_TYPE},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
        )
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(errors.Unavailable),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=_pause,
            reraise=True,
        )

    def close(self) -> None:
        self._http.close()

    def call(self, operation: str, /, **arguments: Any) -> Any:
        return self.post(operation, to_wire(arguments))

    def post(self, operation: str, body: bytes) -> Any:
        return self._retrying.copy()(self._post_once, operation, body)

    def _post_once(self, operation: str, body: bytes) -> Any:
        try:
            response = self._http.post(f"{operation}/", content=body)
        except httpx.TransportError as error:
            raise errors.Unavailable(f"Cannot reach Threadfold at {self._url}: {error!r}") from error
        if response.status_code == 200 and response.headers.get("Content-Type") == MEDIA_TYPE:
            return unpack(response.content)
        raise self._refusal(response, len(body))

    def _refusal(self, response: httpx.Response, bytes_sent: int) -> errors.ThreadfoldError:
        status, own = response.status_code, _own_refusal(response)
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
        if response.has_redirect_location:
            target = str(response.url.join(response.headers["Location"])).partition(ROUTES)[0]
            return errors.ThreadfoldError(
                f"{self._url} redirects to {target}. If that is the server, give RemoteSaver that address."
            )
        return errors.ThreadfoldError(
            f"{self._url} answered HTTP {status}. Is that the address of a Threadfold server?"
        )


def to_wire(data: Any) -> bytes:
    try:
        return ormsgpack.packb(data, default=list, option=ormsgpack.OPT_NON_STR_KEYS)  # named tuples as lists
    except ormsgpack.MsgpackEncodeError as error:
        raise errors.Invalid(f"An id or a name is not valid text: {error}") from None


def _own_refusal(response: httpx.Response) -> errors.ThreadfoldError | None:
    """The error that Threadfold itself answered with, if it did."""
    try:
        body = response.json()
        return errors.from_answer(body["code"], body["detail"], response.status_code)
    except (ValueError, LookupError, TypeError):
        return None


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds, or a date."""
    given = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return int(given) if given.isdigit() else parsedate_to_datetime(given).timestamp() - time.time()
    return 0


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.seconds if isinstance(error, _Later) else 0
    return max(_BACK_OFF(state), min(asked, _LONGEST_WAIT))
