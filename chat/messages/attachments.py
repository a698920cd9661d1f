"""How a stored image or file may be handed to a browser."""

import base64
import mimetypes
import re

from chat.messages.parts import Part, filename

# The first bytes of the image formats that every browser shows, and that can hold no script.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/avif": re.compile(rb"....ftypavif", re.DOTALL),
}
_LONGEST_NAME = 120


def safe_type(part: Part) -> str | None:
    """The type of an image that a page may show, by its bytes. `None` for what is only downloaded."""
    try:
        start = base64.b64decode(part.get("base64", "")[:16], altchars="-_")
    except ValueError:
        return None
    return image_type(start)


def image_type(contents: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(contents)), None)


def stored_size(part: Part) -> int:
    if "base64" in part:
        return len(part["base64"].rstrip("=")) * 3 // 4
    return len(part["text"].encode(errors="replace"))


def download_name(part: Part) -> str:
    """The part's own name without folders or control characters, or else one made from its type."""
    given = re.split(r"[/\\]", filename(part) or "")[-1]
    if name := "".join(filter(str.isprintable, given)).strip()[-_LONGEST_NAME:]:
        return name
    extension = mimetypes.guess_extension(safe_type(part) or part.get("mime_type", "")) or ""
    return ("file" if part["type"] == "text-plain" else part["type"]) + extension
