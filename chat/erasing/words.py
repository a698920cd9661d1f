"""Looking for a message's words in stored bytes, whatever holds them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from chat.messages.message import Message
from chat.messages.parts import texts
from checkpoints.encoding.json import json_item
from threadfold.values import Value

SHORTEST = 8  # characters. A shorter text, such as "yes", turns up by chance.


@dataclass
class Words:
    spellings: dict[str, set[bytes]]  # of each text: as msgpack and as JSON hold it

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Words":
        found = (text.strip() for message in messages for text in _texts(message))
        return cls({text: _spellings(text) for text in found if len(text) >= SHORTEST})

    def without(self, values: Iterable[Value]) -> "Words":
        known = {text for value in values for text in self._found(value)} if self.spellings else set()
        return Words({text: each for text, each in self.spellings.items() if text not in known})

    def are_in(self, value: Value) -> bool:
        return any(self._found(value))

    def are_in_message(self, message: Message) -> bool:
        return self.are_in(json_item(message.stored))

    def are_in_text(self, text: str) -> bool:
        return self.are_in(text.encode(errors="surrogatepass"))

    def _found(self, value: Value) -> Iterator[str]:
        if isinstance(value, bytes):
            yield from (
                text for text, forms in self.spellings.items() if any(each in value for each in forms)
            )
        else:
            for part in value if isinstance(value, list) else [*value, *value.values()]:
                yield from self._found(part)


def _texts(message: Message) -> list[str]:
    return [*texts(message.parts), *(part["base64"] for part in message.parts if "base64" in part)]


def _spellings(text: str) -> set[bytes]:
    in_json = (json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
    return {each.encode(errors="surrogatepass") for each in (text, *in_json)}
