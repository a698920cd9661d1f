"""Column types for ids."""

import re
import uuid
from typing import Any

from django.db import models

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class BytewiseTextField(models.TextField):
    """Text that sorts by its bytes, whatever the database's locale."""

    def db_parameters(self, connection: Any) -> Any:
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}


def pack_id(text: str) -> bytes:
    """A UUID in 16 bytes. Any other id as UTF-8, padded if it would be 16 bytes too."""
    if _UUID.fullmatch(text):
        return bytes.fromhex(text.replace("-", ""))
    data = text.encode()
    return data + b"\xff" if len(data) == 16 else data


def unpack_id(data: bytes) -> str:
    data = bytes(data)
    return str(uuid.UUID(bytes=data)) if len(data) == 16 else data.removesuffix(b"\xff").decode()
