"""A ZIP as a chat program sends it: files of conversations, and the attachments that they point to."""

import base64
import io
import mimetypes
import re
import shutil
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO, Any

from threadfold.errors import Invalid, TooLarge
from workflows.conf import options

DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
_FILE_ID = re.compile(r"file[-_][A-Za-z0-9]+")  # ChatGPT begins a file's name with its id
_CHATGPTS = re.compile(r"conversations(-[0-9]+)?\.json")
# What else ChatGPT and Claude put in an export: the account's details, and the conversations again as a page.
_BOOKKEEPING = {
    *("chat.html", "user.json", "users.json", "user_settings.json", "export_manifest.json"),
    *("message_feedback.json", "model_comparisons.json", "shared_conversations.json"),
}
_ENCRYPTED = 1  # among an entry's flags
_LARGEST_READ = 32 * 2**20


class SmallReads(io.BufferedReader):
    """`zipfile` reads a ZIP's whole list of files at once, and builds an object for each."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > _LARGEST_READ:
            raise TooLarge(f"The ZIP's list of files is larger than the limit of {_LARGEST_READ:,} bytes.")
        return super().read(size)


class Archive:
    """Nothing is unpacked to disk. `zipfile` inflates no entry past the size that the entry declares."""

    def __init__(self, stream: SmallReads) -> None:
        try:
            self._zip = zipfile.ZipFile(stream)
        except TooLarge:
            raise
        except (*DAMAGED, ValueError) as error:
            raise Invalid(f"The ZIP is damaged or was not downloaded whole ({error}).") from None
        if any(each.header_offset < 0 for each in self._zip.infolist()):
            raise Invalid("The ZIP is damaged: its list of files points outside it.")
        entries = [each for each in self._zip.infolist() if not _is_clutter(each)]
        if is_export := any(_CHATGPTS.fullmatch(_name(each)) for each in entries):
            entries = [each for each in entries if _name(each) not in _BOOKKEEPING]
        self.unread = dict.fromkeys(each.filename for each in entries)  # an ordered set
        self._by_id = {match[0]: each for each in entries if (match := _FILE_ID.match(_name(each)))}
        if is_export:  # what a user gave to ChatGPT is an attachment, even if it is JSON or a ZIP
            entries = [each for each in entries if not _FILE_ID.match(_name(each))]
        self.texts = [
            each for each in entries if _name(each).lower().endswith((".json", ".jsonl", ".ndjson"))
        ]
        self.zips = {each.filename for each in entries if _name(each).lower().endswith(".zip")}
        self._inflated = 0
        self._check_total(sum(each.file_size for each in self.texts))

    def open(self, entry: zipfile.ZipInfo) -> IO[bytes]:
        if entry.flag_bits & _ENCRYPTED:
            raise Invalid("It has a password. Unpack the ZIP, and import its files.")
        # With any other method, one read can inflate without bound.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Invalid("It is compressed in an unusual way. Unpack the ZIP, and import its files.")
        self._inflated += entry.file_size
        self._check_total(self._inflated)
        self.unread.pop(entry.filename, None)
        return self._zip.open(entry)

    def size_of(self, file_id: str) -> int | None:
        entry = self._by_id.get(file_id)
        return entry.file_size if entry else None

    def contents(self, file_id: str) -> dict[str, Any]:
        """The fields that make a block hold this attachment."""
        entry, buffer = self._by_id[file_id], io.BytesIO()
        with self.open(entry) as file:
            shutil.copyfileobj(file, buffer)  # in pieces, since one `read()` would inflate without bound
        data = base64.b64encode(buffer.getvalue()).decode()
        return {"base64": data, "mime_type": mimetypes.guess_type(entry.filename)[0]}

    @staticmethod
    def _check_total(size: int) -> None:
        if size > options.MAX_INFLATED_BYTES:
            raise TooLarge(f"The ZIP unpacks to more than the limit of {options.MAX_INFLATED_BYTES:,} bytes.")


def _name(entry: zipfile.ZipInfo) -> str:
    return PurePosixPath(entry.filename).name


def _is_clutter(entry: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(entry.filename)
    return entry.is_dir() or "__MACOSX" in path.parts or path.name == ".DS_Store"
