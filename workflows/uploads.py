"""Tickets that let one route take a request body larger than the usual limit.

The limit is enforced before anyone has logged in. So a page that offers a large upload puts a signed
ticket in its form's address, and a stranger still cannot make the server spool a large body.
"""

from urllib.parse import parse_qs, urlencode

from django.core import signing

from threadfold.errors import TooLarge
from workflows.conf import options

_SALT = "threadfold.upload"
_VALID_SECONDS = 7 * 24 * 3600


def with_ticket(path: str) -> str:
    return f"{path}?{urlencode({'ticket': signing.dumps(path, salt=_SALT)})}"


def check_upload_size(size: int) -> None:
    if size > options.MAX_UPLOAD_BYTES:
        raise TooLarge(f"The upload is larger than the limit of {options.MAX_UPLOAD_BYTES:,} bytes.")


def has_ticket(path: str, query: bytes) -> bool:
    for ticket in parse_qs(query.decode("latin-1")).get("ticket", [])[:1]:
        try:
            return bool(signing.loads(ticket, salt=_SALT, max_age=_VALID_SECONDS) == path)
        except signing.BadSignature:
            pass
    return False
