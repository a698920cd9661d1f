"""The address that failed logins are counted by."""

from ipaddress import ip_address

from django.http import HttpRequest

_UNKNOWN = "0.0.0.0"


def client_address(request: HttpRequest) -> str:
    """Uvicorn passes on any text from `X-Forwarded-For`, but the table of lockouts takes only addresses."""
    address, _, _zone = request.META.get("REMOTE_ADDR", "").partition("%")
    try:
        return str(ip_address(address))
    except ValueError:
        return _UNKNOWN
