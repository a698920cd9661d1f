"""Looking for a message's words in stored values, whatever holds them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from chat.messages.message import Message
from chat.messages.parts import texts
from checkpoints.encoding.json import json_item, plain_item
from threadfold.values import Item, Value

LONG_TEXT = 8  # characters. A text of this length is a copy wherever it is found.
_SHORT_TEXT = 4  # A shorter one, such as "yes", stands in other sentences by chance.
# A text stands alone unless it is a part of a word, a date, an id or a version. In JSON it may follow `\n`.
_ALONE = r"(?:(?<!\w)(?<!\w[-.])|(?<=\\[nt])){}(?![-.:]?\w)"


@dataclass
class Words:
    spellings: dict[str, set[bytes]]  # of each text: as msgpack and as JSON hold it

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Words":
        found = (text.strip() for message in messages for text in _texts(message))
        return cls({text: _spellings(text) for text in found if text})

    def without(self, values: Iterable[Value]) -> "Words":
        known = {text for value in values for text in self._found(value)} if self.spellings else set()
        return Words({text: each for text, each in self.spellings.items() if text not in known})

    def are_in(self, value: Value) -> bool:
        return any(self._found(value))

    def are_in_message(self, message: Message) -> bool:
        return self.are_in(json_item(message.stored))

    def are_in_text(self, text: str) -> bool:
        return self.are_in(json_item(text))

    def _found(self, value: Value) -> Iterator[str]:
        if isinstance(value, bytes):
            yield from (text for text in self.spellings if self._is_in(text, value))
        else:
            for part in value.values() if isinstance(value, dict) else value:
                yield from self._found(part)
            if isinstance(value, dict):  # a short key is the name of a field
                yield from (text for text in self._found(list(value)) if len(text) >= LONG_TEXT)

    def _is_in(self, text: str, item: Item) -> bool:
        if not any(spelling in item for spelling in self.spellings[text]):
            return False
        return len(text) >= LONG_TEXT or any(_is_copy(text, each) for each in _strings(plain_item(item)))


def _is_copy(short_text: str, string: str) -> bool:
    """A short text is a copy if it is the whole string or, unless it is very short, stands alone in it."""
    if len(short_text) < _SHORT_TEXT:
        return string.strip() == short_text
    spellings = (re.escape(each.decode(errors="surrogatepass")) for each in _spellings(short_text))
    return any(re.search(_ALONE.format(each), string, re.ASCII) for each in spellings)


def _strings(data: Any) -> Iterator[str]:
    """The strings among the values of plain data. Its keys are the names of fields."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _strings(each)


def _texts(message: Message) -> list[str]:
    return [*texts(message.parts), *(part["base64"] for part in message.parts if "base64" in part)]


def _spellings(text: str) -> set[bytes]:
    in_json = (json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
    return {each.encode(errors="surrogatepass") for each in (text, *in_json)}
